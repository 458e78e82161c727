# `cpack` in a finished build makes a .deb of everything that the build installs.
set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "Threadmill maintainers")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Bounded, observable thread pool in front of any program")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
  "The gRPC server and its command line, the API's .proto file, and the pool as\na C++ library.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION net)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS tzdata)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS ca-certificates)
# Only for building against the library.
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "libabsl-dev, prometheus-cpp-dev")
set(CPACK_STRIP_FILES ON)
include(CPack)
