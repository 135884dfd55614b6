# The man pages, the shells' completion, the manual and the licences.

set(scripts ${PROJECT_SOURCE_DIR}/src/cli/completion)
set_source_files_properties(${scripts}/script.c TARGET_DIRECTORY gpuslice_cli PROPERTIES
  COMPILE_DEFINITIONS SCRIPTS_FOLDER="${scripts}"
  OBJECT_DEPENDS "${scripts}/gpuslice.bash;${scripts}/gpuslice.zsh;${scripts}/gpuslice.fish")
install(FILES ${scripts}/gpuslice.bash DESTINATION share/bash-completion/completions RENAME gpuslice)
install(FILES ${scripts}/gpuslice.zsh DESTINATION share/zsh/site-functions RENAME _gpuslice)
install(FILES ${scripts}/gpuslice.fish DESTINATION share/fish/vendor_completions.d)

# The source of the container image has no manual.
install(FILES README.md LICENSE DESTINATION share/doc/gpuslice OPTIONAL)
install(DIRECTORY docs examples DESTINATION share/doc/gpuslice OPTIONAL PATTERN __pycache__ EXCLUDE)

# Other people's code that the program carries.
get_property(archives GLOBAL PROPERTY GPUSLICE_LINKED_FILES)
list(FILTER archives INCLUDE REGEX "\\.a$")
file(GLOB npm_record CONFIGURE_DEPENDS web/node_modules/.package-lock.json)
set(notices ${PROJECT_BINARY_DIR}/share/doc/gpuslice/THIRD-PARTY.txt)
set(notices_script ${PROJECT_SOURCE_DIR}/deploy/third-party.cmake)
add_custom_command(OUTPUT ${notices} DEPENDS ${notices_script} ${archives} ${npm_record} VERBATIM
                   COMMAND ${CMAKE_COMMAND} -D OUTPUT=${notices} "-DARCHIVES=${archives}"
                           -D WEB=${PROJECT_SOURCE_DIR}/web -P ${notices_script})
add_custom_target(third-party DEPENDS ${notices})
add_dependencies(gpuslice third-party)
install(FILES ${notices} DESTINATION share/doc/gpuslice)

if(CMAKE_CROSSCOMPILING AND NOT CMAKE_CROSSCOMPILING_EMULATOR)
  message(STATUS "The man pages are left out: the program that writes them cannot run here.")
  return()
endif()

# With the program, so that whatever can be installed has them. The date heeds SOURCE_DATE_EPOCH.
string(TIMESTAMP date %Y-%m-%d UTC)
set(pages ${PROJECT_BINARY_DIR}/share/man/man1)
add_executable(gpuslice-manual src/main/manual.c)
target_link_libraries(gpuslice-manual PRIVATE gpuslice_cli)
set_target_properties(gpuslice-manual PROPERTIES RUNTIME_OUTPUT_DIRECTORY src)
add_custom_command(OUTPUT ${pages}/gpuslice.1 DEPENDS gpuslice-manual VERBATIM
                   COMMAND ${CMAKE_COMMAND} -E rm -rf ${pages}
                   COMMAND ${CMAKE_COMMAND} -E make_directory ${pages}
                   COMMAND gpuslice-manual ${pages} ${date})
add_custom_target(man-pages DEPENDS ${pages}/gpuslice.1)
add_dependencies(gpuslice man-pages)
install(DIRECTORY ${pages} DESTINATION share/man)
