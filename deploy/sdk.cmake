# A copy of the Python SDK among the program's parts, so that `gpuslice run FILE.py` needs no pip.

set(sdk_source ${PROJECT_SOURCE_DIR}/python/gpuslice)
set(sdk_copy ${GPUSLICE_PARTS_DIR}/python/gpuslice)
file(GLOB_RECURSE sdk_files CONFIGURE_DEPENDS RELATIVE ${sdk_source}
     ${sdk_source}/*.py ${sdk_source}/py.typed)

# A module that is gone from the source must not stay importable.
file(GLOB_RECURSE sdk_stale RELATIVE ${sdk_copy} ${sdk_copy}/*.py)
list(REMOVE_ITEM sdk_stale "" ${sdk_files})
foreach(file ${sdk_stale})
  file(REMOVE ${sdk_copy}/${file})
endforeach()

set(sdk_copies)
foreach(file ${sdk_files})
  add_custom_command(OUTPUT ${sdk_copy}/${file} DEPENDS ${sdk_source}/${file} VERBATIM
                     COMMAND ${CMAKE_COMMAND} -E copy ${sdk_source}/${file} ${sdk_copy}/${file})
  list(APPEND sdk_copies ${sdk_copy}/${file})
  get_filename_component(folder ${file} DIRECTORY)
  install(FILES ${sdk_source}/${file} DESTINATION lib/gpuslice/python/gpuslice/${folder})
endforeach()
add_custom_target(sdk DEPENDS ${sdk_copies})
add_dependencies(gpuslice sdk)

# Users cannot write there, and would compile it again for every task. Without Python, nothing is lost.
install(CODE [[
  execute_process(COMMAND python3 -m compileall -q -d "${CMAKE_INSTALL_PREFIX}/lib/gpuslice/python"
                          "$ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}/lib/gpuslice/python"
                  OUTPUT_QUIET ERROR_QUIET)
]])
