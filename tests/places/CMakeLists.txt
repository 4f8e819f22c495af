# Strangers speak the wire's protocols, so these tests also use the library's inner parts.
tutti_test(places
  SOURCES confinement.cpp doctor.cpp encryption.cpp keys.cpp limits.cpp networks.cpp starting.cpp strangers.cpp surroundings.cpp
  LIBRARIES tutti_test_support tutti_bootstrap tutti_engine)
tutti_compile_as_one(test_places)
add_dependencies(test_places tutti_cli)
target_compile_definitions(test_places PRIVATE COMMAND_PATH="$<TARGET_FILE:tutti_cli>" HAS_OFI=$<BOOL:${LIBFABRIC_INCLUDE_DIR}>)
