# lib/tutti/oneccl, which programs take for a CCL_ROOT. cli/oneccl adds the benchmarks.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(tutti_ccl SHARED ${sources})
tutti_compile_as_one(tutti_ccl)
target_include_directories(tutti_ccl PUBLIC include)
target_link_libraries(tutti_ccl PRIVATE tutti Threads::Threads)
target_link_options(tutti_ccl PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
# The second path serves a program that finds it in a configuration's folder.
set_target_properties(tutti_ccl PROPERTIES OUTPUT_NAME ccl SOVERSION 1 INSTALL_RPATH_USE_LINK_PATH ON
                                           INSTALL_RPATH "$ORIGIN/../../..;$ORIGIN/../../../..")

set(root lib/tutti/oneccl)
install(TARGETS tutti_ccl LIBRARY DESTINATION ${root}/lib)
install(DIRECTORY include DESTINATION ${root})
install(DIRECTORY examples DESTINATION ${root}/share/doc/ccl)
install(FILES package/vars.sh DESTINATION ${root}/env)
install(FILES package/oneCCLConfig.cmake package/oneCCLConfigVersion.cmake DESTINATION ${root}/lib/cmake/oneCCL)
install(FILES ${PROJECT_SOURCE_DIR}/python/tutti/fallbacks/oneccl_bindings_for_pytorch.py
        DESTINATION ${root}/lib/python)
install(FILES package/ccl.pc DESTINATION ${root}/lib/pkgconfig)

# Horovod looks in include/$CCL_CONFIGURATION and lib/$CCL_CONFIGURATION.
foreach(configuration cpu cpu_gpu_dpcpp)
  foreach(path include/oneapi lib/libccl.so lib/libccl.so.1)
    cmake_path(GET path PARENT_PATH folder)
    cmake_path(GET path FILENAME name)
    set(link ${CMAKE_CURRENT_BINARY_DIR}/${name})
    file(CREATE_LINK ../${name} ${link} SYMBOLIC)
    install(FILES ${link} DESTINATION ${root}/${folder}/${configuration})
  endforeach()
endforeach()

# The examples' three benchmarks are the installed ones.
foreach(path benchmark/benchmark pt2pt/ccl_latency pt2pt/ccl_bw)
  cmake_path(GET path FILENAME name)
  add_executable(tutti_${name}_program examples/${path}.cpp)
  target_link_libraries(tutti_${name}_program PRIVATE tutti_ccl_benchmarks)
  set_target_properties(tutti_${name}_program PROPERTIES OUTPUT_NAME ${name} INSTALL_RPATH_USE_LINK_PATH ON
                                                         INSTALL_RPATH "$ORIGIN/../${root}/lib;$ORIGIN/../lib")
  list(APPEND programs tutti_${name}_program)
endforeach()
install(TARGETS tutti_ccl_latency_program tutti_ccl_bw_program RUNTIME DESTINATION bin)
install(TARGETS ${programs} RUNTIME DESTINATION ${root}/bin)
install(TARGETS tutti_ccl_benchmarks LIBRARY DESTINATION ${root}/lib)

add_custom_target(tutti_oneccl DEPENDS tutti_ccl ${programs})
