cmake_minimum_required(VERSION 3.25)
project(threadmill VERSION 0.1.0 LANGUAGES C CXX)

# Inside another project, the default is the executor alone, which needs only abseil.
option(THREADMILL_BUILD_SERVICE "Build the threadmill program" ${PROJECT_IS_TOP_LEVEL})
option(THREADMILL_BUILD_METRICS "Build threadmill::metrics" ${THREADMILL_BUILD_SERVICE})
option(THREADMILL_BUILD_TESTS "Build the tests and examples" OFF)
option(THREADMILL_INSTALL "Install the libraries and their headers" ${PROJECT_IS_TOP_LEVEL})

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
add_compile_options(-Wall -Wextra -Wshadow $<$<CXX_COMPILER_ID:Clang>:-Wthread-safety>)

# Publishes threadmill_<name>, with the headers in ./include, as threadmill::<name>.
function(threadmill_public_library name)
  set(target threadmill_${name})
  add_library(threadmill::${name} ALIAS ${target})
  set_target_properties(${target} PROPERTIES EXPORT_NAME ${name} POSITION_INDEPENDENT_CODE ON)
  target_compile_features(${target} PUBLIC cxx_std_20)
  target_compile_options(${target} PRIVATE -fno-semantic-interposition)
  target_include_directories(${target} PUBLIC
    $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
    $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  if(THREADMILL_INSTALL)
    install(TARGETS ${target} EXPORT threadmill-${name})
    install(DIRECTORY include/ TYPE INCLUDE)
    install(EXPORT threadmill-${name} NAMESPACE threadmill::
      DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/threadmill)
  endif()
endfunction()

add_subdirectory(executor)
if(THREADMILL_BUILD_METRICS OR THREADMILL_BUILD_SERVICE)
  add_subdirectory(metrics)
endif()
if(THREADMILL_BUILD_SERVICE)
  add_subdirectory(protos)
  add_subdirectory(service)
endif()
if(THREADMILL_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

if(THREADMILL_INSTALL)
  write_basic_package_version_file(threadmill-config-version.cmake COMPATIBILITY AnyNewerVersion)
  install(FILES deploy/threadmill-config.cmake ${PROJECT_BINARY_DIR}/threadmill-config-version.cmake
    DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/threadmill)
endif()
if(PROJECT_IS_TOP_LEVEL AND THREADMILL_BUILD_SERVICE)
  include(deploy/packaging.cmake)
endif()
