get_filename_component(oneCCL_ROOT_DIR "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)

if(NOT TARGET oneCCL)
  add_library(oneCCL SHARED IMPORTED)
  set_target_properties(oneCCL PROPERTIES
    IMPORTED_LOCATION "${oneCCL_ROOT_DIR}/lib/libccl.so"
    INTERFACE_INCLUDE_DIRECTORIES "${oneCCL_ROOT_DIR}/include"
    INTERFACE_COMPILE_FEATURES cxx_std_11)
endif()
