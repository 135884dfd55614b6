cmake_minimum_required(VERSION 3.20)
project(gpuslice VERSION 0.1.0 LANGUAGES C ASM)

option(GPUSLICE_WERROR "Treat warnings as errors" OFF)
option(GPUSLICE_SANITIZE "Build the program and its C tests with ASan and UBSan" OFF)
option(GPUSLICE_FUZZ "Link the targets in tests/fuzz with libFuzzer, which needs clang" OFF)
option(GPUSLICE_STATIC_LIBRARIES "Link libraries other than libc statically where possible" ON)
option(GPUSLICE_TESTS "Build the tests and benchmarks" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "Build type" FORCE)
endif()

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

add_compile_definitions(_GNU_SOURCE)
include_directories(src)
add_compile_options(-Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes
                    -Wvla -Wno-missing-field-initializers $<$<BOOL:${GPUSLICE_WERROR}>:-Werror>)

# The build tree is laid out like an installation, so the program finds its parts in one way.
set(GPUSLICE_PARTS_DIR ${PROJECT_BINARY_DIR}/lib/gpuslice)

add_subdirectory(src/preload)
add_subdirectory(src/simgpu)
add_subdirectory(src)
add_subdirectory(deploy)
include(deploy/manual.cmake)
include(deploy/sdk.cmake)

if(GPUSLICE_TESTS)
  enable_testing()
  add_subdirectory(tests/faults)
  add_subdirectory(tests/preload)
  add_subdirectory(tests/simgpu)
  add_subdirectory(tests/unit)
  add_subdirectory(tests/fuzz EXCLUDE_FROM_ALL)
  add_subdirectory(tests/vm)
  add_subdirectory(bench)
endif()
