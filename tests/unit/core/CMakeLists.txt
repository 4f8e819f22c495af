tutti_test(core
  SOURCES crew.cpp heap.cpp links.cpp select.cpp settings.cpp text.cpp tls.cpp topology.cpp
  LIBRARIES tutti_engine tutti_select rapidcheck)
tutti_compile_as_one(test_core)
set_tests_properties(core PROPERTIES ENVIRONMENT RC_PARAMS=seed=1)
