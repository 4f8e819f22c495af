add_subdirectory(core)
# These share no memory between threads, so the thread sanitizer would only slow them.
if(NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize=thread")
  add_subdirectory(algorithms)
  add_subdirectory(kernels)
  add_subdirectory(schedule)
  add_subdirectory(tuning)
endif()
