# libtutti_cuda.so and libtutti_sycl.so, each where its compiler is found. libtutti.so loads them when asked.
set(TUTTI_CUDA AUTO CACHE STRING "Build the CUDA module: AUTO, ON or OFF")
set(TUTTI_SYCL AUTO CACHE STRING "Build the SYCL module: AUTO, ON or OFF")
set(TUTTI_CUDA_ARCHITECTURES "" CACHE STRING "Such as 80;90. Empty: those from 75 on that nvcc knows")

function(tutti_find_compiler kind)
  if(TUTTI_${kind})
    find_program(TUTTI_${kind}_COMPILER ${ARGN})
  else()
    set(TUTTI_${kind}_COMPILER "" PARENT_SCOPE)
    return()
  endif()
  if(TUTTI_${kind}_COMPILER)
    return()
  elseif(TUTTI_${kind} STREQUAL "AUTO")
    message(STATUS "No ${ARGV1}: building without ${kind}")
  else()
    message(FATAL_ERROR "TUTTI_${kind} is on, but there is no ${ARGV1}: set TUTTI_${kind}_COMPILER")
  endif()
endfunction()
tutti_find_compiler(CUDA nvcc PATHS ENV CUDA_HOME ENV CUDA_PATH /usr/local/cuda PATH_SUFFIXES bin)
tutti_find_compiler(SYCL icpx PATHS ENV CMPLR_ROOT PATH_SUFFIXES bin)

set(memory ${PROJECT_SOURCE_DIR}/src/memory)
set(kernel_headers ${memory}/arithmetic.hpp ${memory}/reduction.hpp ${PROJECT_SOURCE_DIR}/src/base/types.hpp)
add_custom_target(tutti_devices ALL)

if(TUTTI_CUDA_COMPILER)
  file(REAL_PATH ${TUTTI_CUDA_COMPILER} nvcc)
  cmake_path(GET nvcc PARENT_PATH folder)
  find_path(TUTTI_CUDA_INCLUDE_DIR cuda.h REQUIRED
            HINTS ${folder}/../include ${folder}/../targets/x86_64-linux/include ${folder}/../targets/sbsa-linux/include)

  # Code for one version runs on all later ones of its family. Later families compile the oldest's PTX.
  set(architectures ${TUTTI_CUDA_ARCHITECTURES})
  if(NOT architectures)
    execute_process(COMMAND ${TUTTI_CUDA_COMPILER} --list-gpu-code OUTPUT_VARIABLE known)
    foreach(architecture 75 80 90 100 120)
      if(known MATCHES "sm_${architecture}\n")
        list(APPEND architectures ${architecture})
      endif()
    endforeach()
  endif()
  list(GET architectures 0 oldest)
  list(JOIN architectures ",sm_" machine_code)

  set(image ${PROJECT_BINARY_DIR}/tutti_cuda_kernels.fatbin)
  add_custom_command(OUTPUT ${image} DEPENDS ${memory}/cuda/kernels.cu ${kernel_headers} VERBATIM
    COMMAND ${TUTTI_CUDA_COMPILER} -std=c++20 --fatbin --fmad=false -Xfatbin=-compress-all
            -arch=compute_${oldest} -code=compute_${oldest},sm_${machine_code}
            -I${PROJECT_SOURCE_DIR}/src ${memory}/cuda/kernels.cu -o ${image})
  set_source_files_properties(${memory}/cuda/gpu.cpp PROPERTIES OBJECT_DEPENDS ${image})

  add_library(tutti_cuda MODULE ${memory}/cuda/gpu.cpp ${memory}/cuda/driver.cpp ${memory}/cuda/module.cpp)
  target_include_directories(tutti_cuda PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_include_directories(tutti_cuda SYSTEM PRIVATE ${TUTTI_CUDA_INCLUDE_DIR})
  target_compile_definitions(tutti_cuda PRIVATE TUTTI_VERSION_TEXT="${PROJECT_VERSION}" TUTTI_CUDA_KERNELS="${image}")
  target_link_libraries(tutti_cuda PRIVATE ${CMAKE_DL_LIBS} Threads::Threads)
  target_link_options(tutti_cuda PRIVATE LINKER:--version-script=${memory}/exports.map)
  add_dependencies(tutti_devices tutti_cuda)
  install(TARGETS tutti_cuda LIBRARY DESTINATION lib)
endif()

# Intel's run-time libraries run under no sanitizer.
if(CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  set(TUTTI_SYCL_COMPILER "")
endif()
set(TUTTI_SYCL_ENVIRONMENT "")
if(TUTTI_SYCL_COMPILER)
  cmake_path(GET TUTTI_SYCL_COMPILER PARENT_PATH folder)
  file(REAL_PATH ${folder}/../lib sycl_libraries)
  # The CPU device finds its own parts only through the library path.
  set(TUTTI_SYCL_ENVIRONMENT LD_LIBRARY_PATH=${sycl_libraries})

  # CMake has one C++ compiler for a project, and this needs another.
  set(module ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/libtutti_sycl.so)
  add_custom_command(OUTPUT ${module} VERBATIM
    DEPENDS ${memory}/sycl/module.sycl.cpp ${memory}/device.hpp ${memory}/module_entry.hpp ${kernel_headers}
    COMMAND ${CMAKE_COMMAND} -E env ${TUTTI_SYCL_ENVIRONMENT} ${TUTTI_SYCL_COMPILER}
            -std=c++20 -O2 -Wall -Wextra $<IF:$<BOOL:${TUTTI_WARNINGS_AS_ERRORS}>,-Werror,-Wno-error> -fPIC -shared
            -fsycl -fsycl-device-code-split=per_kernel -fp-model=precise -ffp-contract=off -Wno-overriding-option -foffload-fp32-prec-div
            "-DTUTTI_VERSION_TEXT=\"${PROJECT_VERSION}\"" -I${PROJECT_SOURCE_DIR}/src
            ${memory}/sycl/module.sycl.cpp -o ${module} -lOpenCL
            -Wl,--version-script=${memory}/exports.map -Wl,-rpath,${sycl_libraries})
  add_custom_target(tutti_sycl DEPENDS ${module})
  add_dependencies(tutti_devices tutti_sycl)
  install(FILES ${module} DESTINATION lib)
endif()
