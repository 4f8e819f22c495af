tutti_test(codec SOURCES codecs_test.cpp policy_test.cpp LIBRARIES tutti_codec)
tutti_compile_as_one(test_codec)
