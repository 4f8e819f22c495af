file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(tutti_mpi SHARED ${sources})
tutti_compile_as_one(tutti_mpi)
add_dependencies(tutti_mpi tutti)
add_dependencies(tutti_cli tutti_mpi)
target_include_directories(tutti_mpi PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(tutti_mpi PRIVATE ${CMAKE_DL_LIBS} Threads::Threads)
# Preloaded, it comes before all else in every process of a job. So it needs only libc: a C++ library of ours
# would displace the program's. Its own copy of the unwinder could not clean up after an error handler's throw.
target_compile_options(tutti_mpi PRIVATE -fno-exceptions)
# Ranks on different processors must get the same bits from a complex product.
target_compile_options(tutti_mpi PRIVATE -ffp-contract=off)
target_link_options(tutti_mpi PRIVATE -static-libstdc++ -static-libgcc LINKER:--as-needed LINKER:-z,nodelete
                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)

# It tells the binary interfaces apart as it runs, so both names lead to it.
foreach(name openmpi mpich)
  set(link ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/libtutti_${name}.so)
  add_custom_command(TARGET tutti_mpi POST_BUILD COMMAND ${CMAKE_COMMAND} -E create_symlink libtutti_mpi.so ${link})
  install(FILES ${link} DESTINATION lib)
endforeach()
install(TARGETS tutti_mpi LIBRARY DESTINATION lib)
install(TARGETS tutti_mpi LIBRARY DESTINATION tutti/lib COMPONENT python EXCLUDE_FROM_ALL)
