find_package(benchmark REQUIRED)

add_executable(bench_kernels kernels.cpp)
target_link_libraries(bench_kernels PRIVATE tutti_kernels benchmark::benchmark)

add_executable(bench_codecs codecs.cpp)
target_link_libraries(bench_codecs PRIVATE tutti_codec)

add_executable(bench_device device.cpp)
target_link_libraries(bench_device PRIVATE tutti tutti_memory)

foreach(name memory ratios streams tuner_overhead wide)
  add_executable(bench_${name} ${name}.cpp)
  target_link_libraries(bench_${name} PRIVATE tutti)
endforeach()

add_executable(bench_network network/tutti_rank.cpp)
target_link_libraries(bench_network PRIVATE tutti)

add_executable(bench_scale network/scale_rank.cpp)
target_link_libraries(bench_scale PRIVATE tutti)

add_library(bench_c_loop MODULE python/c_loop.c)
target_link_libraries(bench_c_loop PRIVATE tutti)

add_subdirectory(replay)
