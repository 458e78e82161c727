find_package(GTest REQUIRED)
include(GoogleTest)

add_library(test_support INTERFACE)
target_include_directories(test_support INTERFACE ${PROJECT_SOURCE_DIR})
target_link_libraries(test_support INTERFACE threadmill::executor GTest::gmock GTest::gtest)

# threadmill_test(<name> SOURCES <file>... [LIBRARIES <target>...] [FILTER <GoogleTest filter>])
# Each test case becomes a CTest test labelled <name>.
function(threadmill_test name)
  cmake_parse_arguments(arg "" "FILTER" "SOURCES;LIBRARIES" ${ARGN})
  add_executable(${name}_test ${arg_SOURCES})
  target_link_libraries(${name}_test PRIVATE test_support GTest::gtest_main ${arg_LIBRARIES})
  # Parsing GoogleTest once for the lot halves the build. So file-local names must not collide.
  set_target_properties(${name}_test PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  gtest_discover_tests(${name}_test DISCOVERY_MODE PRE_TEST TEST_FILTER "${arg_FILTER}"
    PROPERTIES LABELS ${name} TIMEOUT 120)
endfunction()

# Each test_*.py in the current folder becomes a CTest test labelled <label>.
function(threadmill_python_tests label)
  file(GLOB files CONFIGURE_DEPENDS test_*.py)
  foreach(file IN LISTS files)
    cmake_path(GET file STEM name)
    add_test(NAME ${label}.${name} COMMAND ${PROJECT_SOURCE_DIR}/tests/run_pytest
      ${PROJECT_BINARY_DIR} -o usefixtures=exit_if_hung ${file})
    set_tests_properties(${label}.${name} PROPERTIES LABELS ${label} TIMEOUT 600)
  endforeach()
endfunction()

add_subdirectory(executor)
if(THREADMILL_BUILD_SERVICE)
  add_subdirectory(benchmarks/service)
  add_subdirectory(config)
  add_subdirectory(contract)
  add_subdirectory(e2e)
  add_subdirectory(fuzz)
  add_subdirectory(service)
endif()
add_subdirectory(jdk)
add_subdirectory(install)
add_subdirectory(toolchain)
if(TARGET threadmill::metrics)
  add_subdirectory(metrics)
endif()
