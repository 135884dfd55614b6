# One cmocka program for each module. `cmake --build . --target unit-tests && ctest` runs them.

find_package(PkgConfig REQUIRED)
pkg_check_modules(cmocka IMPORTED_TARGET cmocka)
if(NOT cmocka_FOUND)
  return()
endif()

add_library(unit_support STATIC support.c)
target_link_libraries(unit_support PUBLIC gpuslice_base PkgConfig::cmocka)

add_library(unit_fixtures STATIC fixtures.c)
target_link_libraries(unit_fixtures PUBLIC unit_support gpuslice_model)

add_custom_target(unit-tests)

function(add_unit_tests folder)
  foreach(module ${ARGN})
    add_executable(test_${module} EXCLUDE_FROM_ALL test_${module}.c)
    target_link_libraries(test_${module} PRIVATE
      $<IF:$<STREQUAL:${folder},base>,unit_support,unit_fixtures> gpuslice_${folder})
    add_dependencies(unit-tests test_${module})
    add_test(NAME ${folder}/${module} COMMAND test_${module})
  endforeach()
endfunction()

add_unit_tests(base file frame http_reply json logout strv text)
add_unit_tests(model gpu_model outcome quantity simulation spec spec_json)
add_unit_tests(model parts)
add_unit_tests(model document manifest)
add_unit_tests(sched admit mig_placement place)
add_unit_tests(sched histories quotas turn_taking)
foreach(module histories quotas turn_taking)
  target_sources(test_${module} PRIVATE world.c)
endforeach()
target_sources(test_histories PRIVATE promises.c)
add_unit_tests(model trace)
add_unit_tests(sched packer)
add_unit_tests(sizing estimate)
add_unit_tests(sizing advice meter)
add_unit_tests(store audit schema store)
add_unit_tests(supervisor limits)
add_unit_tests(supervisor log)
add_unit_tests(warden loans turns mig)
add_unit_tests(supervisor container)

add_dependencies(test_mig simcuda simnvml)
target_compile_definitions(test_mig PRIVATE SIM_CUDA="$<TARGET_FILE:simcuda>"
                                            SIM_NVML="$<TARGET_FILE:simnvml>")
target_link_options(test_mig PRIVATE LINKER:--wrap=dlsym)
