foreach(source first.cpp first.c uneven.c demo.cpp overlap.cpp column.cpp recover.cpp from_gcl.cpp)
  string(REGEX REPLACE "\\.cpp$" "" name ${source})
  string(REPLACE "." "_" name ${name})
  add_executable(example_${name} ${source})
  target_link_libraries(example_${name} PRIVATE tutti)
  add_test(NAME example_${name} COMMAND $<TARGET_FILE:tutti_cli> run -n $<IF:$<STREQUAL:${name},from_gcl>,4,3>
                                        $<TARGET_FILE:example_${name}>)
  set_tests_properties(example_${name} PROPERTIES TIMEOUT 300)
endforeach()

# tests/faults runs it, and kills its workers.
add_executable(example_elastic elastic.cpp)
target_link_libraries(example_elastic PRIVATE tutti)

if(TUTTI_SYCL_COMPILER)
  set(program ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/example_device)
  file(GLOB headers ${PROJECT_SOURCE_DIR}/include/tutti/*)
  add_custom_command(OUTPUT ${program} DEPENDS device.sycl.cpp ${headers} VERBATIM
    COMMAND ${CMAKE_COMMAND} -E env ${TUTTI_SYCL_ENVIRONMENT} ${TUTTI_SYCL_COMPILER} -std=c++20 -fsycl -O0
            -I${PROJECT_SOURCE_DIR}/include ${CMAKE_CURRENT_SOURCE_DIR}/device.sycl.cpp $<TARGET_LINKER_FILE:tutti>
            -Wl,-rpath,$<TARGET_FILE_DIR:tutti>,--allow-shlib-undefined -o ${program})
  add_custom_target(example_device_built ALL DEPENDS ${program})
  add_test(NAME example_device COMMAND $<TARGET_FILE:tutti_cli> run -n 3 ${program})
  set_tests_properties(example_device PROPERTIES TIMEOUT 300 ENVIRONMENT ${TUTTI_SYCL_ENVIRONMENT})
endif()
