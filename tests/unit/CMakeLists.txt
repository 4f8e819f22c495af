add_subdirectory(algorithms)
add_subdirectory(core)
add_subdirectory(kernels)
add_subdirectory(schedule)
