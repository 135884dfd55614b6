add_executable(witness witness.c)
target_link_libraries(witness PRIVATE simcuda)
set_target_properties(witness PROPERTIES SKIP_BUILD_RPATH ON)
