include(CheckLinkerFlag)

add_library(preload MODULE
  allocations.c array.c backing.c cache.c capture.c claim.c context.c device.c gate.c graph.c
  graph_size.c implicit.c launch.c lease.c lease_link.c lease_queue.c ledger.c ledger_file.c
  linear.c loader.c lookup.c notice.c pool.c report.c stream.c symbols.c table.c trampoline.S
  virtual.c warden.c)

set_target_properties(preload PROPERTIES
  OUTPUT_NAME gpuslice
  LIBRARY_OUTPUT_DIRECTORY ${GPUSLICE_PARTS_DIR}
  C_VISIBILITY_PRESET hidden
  # Link-time optimization would separate the calls from the .symver lines of glibc.h.
  INTERPROCEDURAL_OPTIMIZATION OFF)

# It is loaded into other people's programs, which have no sanitizer runtime.
target_compile_options(preload PRIVATE -fno-sanitize=all -fno-lto)
target_link_options(preload PRIVATE -fno-sanitize=all -Wl,-z,defs,-z,nodelete)

# Before glibc 2.34 these were libraries of their own, which newer linkers would not name.
target_link_libraries(preload PRIVATE
  -Wl,--push-state,--no-as-needed -l:libdl.so.2 -l:libpthread.so.0 -Wl,--pop-state)

# Packed relocations, the default of some distributions, need glibc 2.36.
check_linker_flag(C "-Wl,--fatal-warnings,-z,nopack-relative-relocs" HAVE_NOPACK_RELOCS)
if(HAVE_NOPACK_RELOCS)
  target_link_options(preload PRIVATE -Wl,-z,nopack-relative-relocs)
endif()

install(TARGETS preload LIBRARY DESTINATION lib/gpuslice)
install(FILES ${PROJECT_SOURCE_DIR}/include/gpuslice.h DESTINATION include)
