tutti_test(kernels SOURCES reference.cpp fold_test.cpp stages_test.cpp LIBRARIES tutti_kernels)
tutti_compile_as_one(test_kernels)
