# One library for each folder. What a folder may use is what it links, and tests/test_layers.py
# holds its #include lines to that.

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)

# Each shared library costs every command some tenths of a millisecond to load, so an archive is
# preferred where the distribution ships one.
function(find_dependency target package library)
  pkg_check_modules(${target} REQUIRED ${package})
  set(names ${library})
  if(GPUSLICE_STATIC_LIBRARIES)
    list(PREPEND names lib${library}.a)
  endif()
  find_library(${target}_FILE NAMES ${names} HINTS ${${target}_LIBDIR} REQUIRED)
  set_property(GLOBAL APPEND PROPERTY GPUSLICE_LINKED_FILES ${${target}_FILE}) # for their licences
  add_library(${target} INTERFACE)
  target_include_directories(${target} SYSTEM INTERFACE ${${target}_INCLUDE_DIRS})
  target_link_libraries(${target} INTERFACE ${${target}_FILE} ${ARGN})
endfunction()

find_dependency(jansson "jansson>=2.13" jansson)
find_dependency(yaml yaml-0.1 yaml)
find_dependency(sqlite "sqlite3>=3.34" sqlite3 m)
find_dependency(nettle "nettle>=3.4" nettle)
find_dependency(event_core "libevent_core>=2.1" event_core)
find_dependency(event_http "libevent_extra>=2.1" event_extra ${event_core_FILE})

# Only its headers: see base/libcurl.h.
pkg_check_modules(curl REQUIRED "libcurl>=7.66")

function(add_layer folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.c)
  add_library(gpuslice_${folder} STATIC ${sources})
  target_link_libraries(gpuslice_${folder} PUBLIC ${ARGN})
endfunction()

add_layer(base jansson ${CMAKE_DL_LIBS})
add_layer(model gpuslice_base yaml)
add_layer(sched gpuslice_model m)
add_layer(sizing gpuslice_model m)
add_layer(store gpuslice_model sqlite)
add_layer(warden gpuslice_model Threads::Threads)
add_layer(supervisor gpuslice_model)
add_layer(executor gpuslice_supervisor gpuslice_warden event_core)
add_layer(control gpuslice_sched gpuslice_sizing gpuslice_store gpuslice_executor nettle)
add_layer(webhook gpuslice_store event_core)
add_layer(api gpuslice_control gpuslice_webhook event_http)
add_layer(probe gpuslice_model)
add_layer(cli gpuslice_sched gpuslice_sizing gpuslice_probe event_http)

# The server carries the source of its OpenAPI document.
file(GLOB openapi_files CONFIGURE_DEPENDS api/openapi/*.yaml)
set(openapi_source ${CMAKE_CURRENT_BINARY_DIR}/openapi.yaml)
add_custom_command(OUTPUT ${openapi_source} DEPENDS ${openapi_files}
                   COMMAND ${CMAKE_COMMAND} -E cat ${openapi_files} > ${openapi_source})
set_source_files_properties(api/openapi/openapi.c PROPERTIES OBJECT_DEPENDS ${openapi_source}
                            COMPILE_DEFINITIONS OPENAPI_SOURCE="${openapi_source}")

# And the dashboard. npm's own record is among the inputs, so that installing the packages counts.
set(web ${PROJECT_SOURCE_DIR}/web)
file(GLOB_RECURSE web_sources CONFIGURE_DEPENDS ${web}/src/*)
file(GLOB web_tools CONFIGURE_DEPENDS ${web}/*.json ${web}/node_modules/.package-lock.json)
set(dashboard_pack ${CMAKE_CURRENT_BINARY_DIR}/dashboard.pack)
add_custom_command(OUTPUT ${dashboard_pack} VERBATIM
                   DEPENDS ${web_sources} ${web_tools} ${web}/build.mjs ${web}/pack.cmake
                   COMMAND ${CMAKE_COMMAND} -D OUTPUT=${dashboard_pack} -P ${web}/pack.cmake)
set_source_files_properties(api/assets.c PROPERTIES OBJECT_DEPENDS ${dashboard_pack}
                            COMPILE_DEFINITIONS DASHBOARD_PACK="${dashboard_pack}")

target_include_directories(gpuslice_probe PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_include_directories(gpuslice_base SYSTEM PUBLIC ${curl_INCLUDE_DIRS})
target_compile_definitions(gpuslice_base PUBLIC GPUSLICE_VERSION="${PROJECT_VERSION}")
target_compile_options(gpuslice_base PUBLIC -fstack-protector-strong)
if(GPUSLICE_SANITIZE)
  set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer -O1)
  target_compile_options(gpuslice_base PUBLIC ${sanitizers})
  target_link_options(gpuslice_base PUBLIC ${sanitizers})
endif()
if(GPUSLICE_FUZZ)
  # Unlike gcc, clang would stop at `items + count` of an empty list, which is NULL + 0.
  target_compile_options(gpuslice_base PUBLIC -fsanitize=fuzzer-no-link
                         -fno-sanitize=pointer-overflow)
endif()

add_executable(gpuslice main/listener.c main/main.c main/old_glibc.c main/server.c)
target_link_libraries(gpuslice PRIVATE gpuslice_api gpuslice_cli)
set_target_properties(gpuslice PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
add_dependencies(gpuslice preload simcuda simnvml)
install(TARGETS gpuslice RUNTIME DESTINATION bin)

# Always the system's own, so that it gets the system's security updates.
find_package(OpenSSL 1.1.1 REQUIRED)
add_executable(gpuslice-tls tls/connect.c tls/main.c tls/relay.c tls/serve.c)
target_link_libraries(gpuslice-tls PRIVATE gpuslice_base OpenSSL::SSL Threads::Threads)
set_target_properties(gpuslice-tls PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${GPUSLICE_PARTS_DIR})
add_dependencies(gpuslice gpuslice-tls)
install(TARGETS gpuslice-tls RUNTIME DESTINATION lib/gpuslice)
