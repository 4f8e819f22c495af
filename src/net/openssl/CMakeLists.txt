# libtutti_openssl.so. It holds its own copy of OpenSSL and exports none of it, so that it cannot clash with
# the copy in Python, PyTorch or an MPI.
# Not FindOpenSSL, whose targets a project that embeds tutti may have made for itself.
set(root $ENV{OPENSSL_ROOT_DIR})
find_path(TUTTI_OPENSSL_INCLUDE_DIR openssl/core_names.h HINTS ${root} PATH_SUFFIXES include REQUIRED)
find_library(TUTTI_SSL_LIBRARY NAMES libssl.a ssl HINTS ${root} PATH_SUFFIXES lib lib64 REQUIRED)
find_library(TUTTI_CRYPTO_LIBRARY NAMES libcrypto.a crypto HINTS ${root} PATH_SUFFIXES lib lib64 REQUIRED)
set(libraries ${TUTTI_SSL_LIBRARY} ${TUTTI_CRYPTO_LIBRARY} Threads::Threads ${CMAKE_DL_LIBS})
# Some builds of OpenSSL can compress.
foreach(name z zstd)
  find_library(TUTTI_${name}_LIBRARY ${name})
  if(TUTTI_${name}_LIBRARY)
    list(APPEND libraries ${TUTTI_${name}_LIBRARY})
  endif()
endforeach()
set(owns_openssl true)
if(NOT TUTTI_CRYPTO_LIBRARY MATCHES "\\.a$")
  set(owns_openssl false)
  message(STATUS "No libcrypto.a: tutti will share the OpenSSL that a program has loaded")
endif()

add_library(tutti_openssl MODULE module.cpp tls.cpp)
tutti_compile_as_one(tutti_openssl)
target_include_directories(tutti_openssl PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_include_directories(tutti_openssl SYSTEM PRIVATE ${TUTTI_OPENSSL_INCLUDE_DIR})
target_compile_definitions(tutti_openssl PRIVATE TUTTI_VERSION_TEXT="${PROJECT_VERSION}" TUTTI_OWNS_OPENSSL=${owns_openssl})
target_link_libraries(tutti_openssl PRIVATE ${libraries})
target_link_options(tutti_openssl PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map
                    LINKER:--as-needed LINKER:-z,nodelete)
set_target_properties(tutti_openssl PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS tutti_openssl LIBRARY DESTINATION lib)
install(TARGETS tutti_openssl LIBRARY DESTINATION tutti/lib COMPONENT python EXCLUDE_FROM_ALL)
