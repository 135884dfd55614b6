# Linked dynamically, so that a GPU job pays for loading the preload library as a real one does.
add_executable(stamp stamp.c)

add_executable(launches launches.c)
target_link_libraries(launches PRIVATE simcuda ${CMAKE_DL_LIBS})

add_executable(overhead overhead.c)
target_link_libraries(overhead PRIVATE ${CMAKE_DL_LIBS} pthread)

add_executable(reclaim reclaim.c)
target_link_libraries(reclaim PRIVATE gpuslice_sched)

add_executable(advice advice.c)
target_link_libraries(advice PRIVATE gpuslice_sizing)

add_executable(fill fill.c)
target_link_libraries(fill PRIVATE gpuslice_store)

add_executable(overview overview.c)
target_link_libraries(overview PRIVATE gpuslice_control)
