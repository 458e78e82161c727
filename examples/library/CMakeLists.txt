# A project of its own: copy this folder anywhere, and configure it with one of
#   -DCMAKE_PREFIX_PATH=<where Threadmill is installed>
#   -DTHREADMILL_GIT_URL=<a Threadmill repository> [-DTHREADMILL_GIT_TAG=<a commit>]
cmake_minimum_required(VERSION 3.25)
project(threadmill_examples LANGUAGES CXX)

set(THREADMILL_GIT_TAG main CACHE STRING "The commit, tag or branch to fetch")
if(THREADMILL_GIT_URL)
  include(FetchContent)
  FetchContent_Declare(threadmill
    GIT_REPOSITORY ${THREADMILL_GIT_URL} GIT_TAG ${THREADMILL_GIT_TAG})
  FetchContent_MakeAvailable(threadmill)
elseif(PROJECT_IS_TOP_LEVEL)
  find_package(threadmill REQUIRED)
endif()

add_executable(example_pool pool.cc)
target_link_libraries(example_pool PRIVATE threadmill::executor)

foreach(name chains coroutines futures parallel scheduling structured)
  add_executable(example_${name} ${name}.cc)
  target_link_libraries(example_${name} PRIVATE threadmill::executor)
endforeach()

# This one needs libasio-dev: cmake --build . --target example_asio
add_executable(example_asio EXCLUDE_FROM_ALL asio.cc)
target_link_libraries(example_asio PRIVATE threadmill::executor)
# Asio 1.22 does not see that Clang has coroutines.
target_compile_definitions(example_asio PRIVATE ASIO_HAS_CO_AWAIT ASIO_HAS_STD_COROUTINE)

if(TARGET threadmill::metrics)
  add_executable(example_metrics metrics.cc)
  target_link_libraries(example_metrics PRIVATE threadmill::metrics prometheus-cpp::pull)
endif()
