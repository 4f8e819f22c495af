# The installed prefix. No file in it names the prefix, so it can be moved.
include(CMakePackageConfigHelpers)

set_target_properties(tutti tutti_cli PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
set_target_properties(tutti_cli PROPERTIES INSTALL_RPATH "$ORIGIN/../lib")
install(TARGETS tutti tutti_cli RUNTIME DESTINATION bin LIBRARY DESTINATION lib)
install(DIRECTORY include/tutti DESTINATION include)

# Libraries from conda-forge need the libstdc++ that came with them. A process holds only one, so programs
# that link tutti must find that one first.
get_target_property(spdlog_file spdlog::spdlog LOCATION)
cmake_path(GET spdlog_file PARENT_PATH spdlog_folder)
set(runtime_options "")
if(EXISTS "${spdlog_folder}/../conda-meta")
  set(runtime_options "-L${spdlog_folder}" "-Wl,-rpath,${spdlog_folder}")
endif()
list(JOIN runtime_options " " runtime_flags)

set(package ${PROJECT_BINARY_DIR}/package)
configure_package_config_file(cmake/tuttiConfig.cmake.in ${package}/tuttiConfig.cmake
                              INSTALL_DESTINATION lib/cmake/tutti)
write_basic_package_version_file(${package}/tuttiConfigVersion.cmake COMPATIBILITY SameMinorVersion)
configure_file(cmake/tutti.pc.in ${package}/tutti.pc @ONLY)
install(FILES ${package}/tuttiConfig.cmake ${package}/tuttiConfigVersion.cmake DESTINATION lib/cmake/tutti)
install(FILES ${package}/tutti.pc DESTINATION lib/pkgconfig)
install(FILES LICENSE DESTINATION share/doc/tutti)
