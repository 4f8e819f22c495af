find_package(CLI11 REQUIRED)

file(GLOB launch_sources CONFIGURE_DEPENDS launch/*.cpp mpi/*.cpp)
add_library(tutti_launch STATIC ${launch_sources})
target_include_directories(tutti_launch PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(tutti_launch PUBLIC tutti_net tutti_topology)
tutti_compile_as_one(tutti_launch)

file(GLOB bench_sources CONFIGURE_DEPENDS bench/*.cpp tune/*.cpp)
add_library(tutti_bench STATIC ${bench_sources})
target_include_directories(tutti_bench PUBLIC ${CMAKE_CURRENT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(tutti_bench PUBLIC tutti tutti_report tutti_memory)
tutti_compile_as_one(tutti_bench)

# oneCCL's benchmarks. They are a library, so that the examples of a CCL_ROOT can link to them.
file(GLOB oneccl_sources CONFIGURE_DEPENDS oneccl/*.cpp)
add_library(tutti_ccl_benchmarks SHARED ${oneccl_sources} commands/values.cpp)
target_link_libraries(tutti_ccl_benchmarks PRIVATE tutti_bench)
target_link_options(tutti_ccl_benchmarks PRIVATE LINKER:--exclude-libs,ALL)
set_target_properties(tutti_ccl_benchmarks PROPERTIES OUTPUT_NAME ccl_benchmarks INSTALL_RPATH "$ORIGIN/../../.."
                                                      INSTALL_RPATH_USE_LINK_PATH ON)
tutti_compile_as_one(tutti_ccl_benchmarks)
# What they time is in tutti_bench.
target_compile_options(tutti_ccl_benchmarks PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O1>)

file(GLOB explain_sources CONFIGURE_DEPENDS explain/*.cpp info/*.cpp)
add_library(tutti_explain STATIC ${explain_sources})
target_include_directories(tutti_explain PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(tutti_explain PUBLIC tutti_interop)
tutti_compile_as_one(tutti_explain)

file(GLOB doctor_sources CONFIGURE_DEPENDS doctor/*.cpp)
add_library(tutti_doctor STATIC ${doctor_sources})
target_include_directories(tutti_doctor PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(tutti_doctor PUBLIC tutti tutti_bootstrap tutti_engine tutti_interop tutti_memory tutti_topology)
tutti_compile_as_one(tutti_doctor)
target_compile_options(tutti_doctor PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O1>)

file(GLOB command_sources CONFIGURE_DEPENDS commands/*.cpp)
add_executable(tutti_cli main.cpp ${command_sources})
set_target_properties(tutti_cli PROPERTIES OUTPUT_NAME tutti)
target_link_libraries(tutti_cli PRIVATE tutti_launch tutti_bench tutti_explain tutti_doctor CLI11::CLI11)
tutti_compile_as_one(tutti_cli)
# CLI11 is slow to optimise, and nothing in these files is timed.
target_compile_options(tutti_cli PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O1>)
