# One program for each target. With GPUSLICE_FUZZ it is a fuzzer, which scripts/fuzz runs. Either
# way, ctest runs it on the target's seeds, among which are the inputs that once broke it.

add_library(fuzz_support STATIC fuzz.c round_trip.c)
target_link_libraries(fuzz_support PUBLIC gpuslice_model)
if(GPUSLICE_FUZZ)
  target_link_options(fuzz_support PUBLIC -fsanitize=fuzzer)
else()
  target_sources(fuzz_support PRIVATE replay.c)
endif()

function(add_fuzz_targets folder)
  foreach(name ${ARGN})
    file(GLOB seeds CONFIGURE_DEPENDS seeds/${name}/*)
    add_executable(fuzz_${name} ${name}.c)
    target_link_libraries(fuzz_${name} PRIVATE fuzz_support gpuslice_${folder})
    target_link_options(fuzz_${name} PRIVATE LINKER:--undefined=LLVMFuzzerTestOneInput)
    add_test(NAME fuzz/${name} COMMAND fuzz_${name} ${seeds})
    if(TARGET unit-tests)
      add_dependencies(unit-tests fuzz_${name})
    endif()
  endforeach()
endfunction()

add_fuzz_targets(model manifests requests tables)
add_fuzz_targets(sizing models values)
add_fuzz_targets(cli flags)
add_fuzz_targets(executor cluster ledger streams warden)

target_link_options(fuzz_cluster PRIVATE LINKER:--wrap=access,--wrap=file_read)
target_link_options(fuzz_warden PRIVATE LINKER:--wrap=clock_steady_ms,--wrap=kill)
