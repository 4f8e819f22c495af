# One static library a folder, so that a test links only the layers that it needs.
function(tutti_layer folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  add_library(tutti_${folder} STATIC ${sources})
  target_include_directories(tutti_${folder} PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
  target_link_libraries(tutti_${folder} PUBLIC ${ARGN})
endfunction()

tutti_layer(base fmt::fmt spdlog::spdlog Threads::Threads)
tutti_layer(kernels tutti_base hwy::hwy)
tutti_layer(topology tutti_base)
