# A project of its own, which takes the library in as a user's would. `run` configures it.
cmake_minimum_required(VERSION 3.25)
project(threadmill_benchmarks LANGUAGES C CXX)

set(PEERS_PREFIX "" CACHE PATH "The conda-forge environment with folly, Taskflow and jemalloc")

add_subdirectory(../.. threadmill EXCLUDE_FROM_ALL)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
add_compile_options(-Wall -Wextra -Wshadow)

find_package(Threads REQUIRED)
find_package(TBB REQUIRED)
find_package(Java 17 REQUIRED COMPONENTS Development)
find_path(ASIO_INCLUDE_DIR asio/thread_pool.hpp REQUIRED)

add_library(driver STATIC driver/protocol.cc driver/tally.cc)
target_include_directories(driver PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(driver PUBLIC Threads::Threads)

# benchmark_program(<source without .cc> <library>...) builds bin/<directory>_<name>.
function(benchmark_program source)
  string(REPLACE "/" "_" target ${source})
  add_executable(${target} ${source}.cc)
  target_link_libraries(${target} PRIVATE driver ${ARGN})
endfunction()

# peer_libraries(<target> <file>...) names files in the environment one by one, so that nothing
# else in it shadows the system's.
function(peer_libraries target)
  list(TRANSFORM ARGN PREPEND ${PEERS_PREFIX}/lib/)
  add_library(${target} INTERFACE)
  target_link_libraries(${target} INTERFACE -Wl,--push-state,--no-as-needed ${ARGN} -Wl,--pop-state)
endfunction()

add_library(peer_headers INTERFACE)
target_include_directories(peer_headers SYSTEM INTERFACE ${PEERS_PREFIX}/include)

# Peers that allocate each task on one thread and free it on another are held back by glibc's
# malloc. oneTBB brings an allocator of its own.
peer_libraries(jemalloc libjemalloc.so)
# conda-forge's folly needs a newer libstdc++ than Debian's.
peer_libraries(folly libfolly.so libglog.so libgflags.so libfmt.so libstdc++.so.6)
target_compile_definitions(folly INTERFACE GLOG_USE_GLOG_EXPORT)

benchmark_program(pools/threadmill threadmill::executor)
benchmark_program(pools/asio jemalloc)
target_include_directories(pools_asio SYSTEM PRIVATE ${ASIO_INCLUDE_DIR})
benchmark_program(pools/folly peer_headers jemalloc folly)
benchmark_program(pools/taskflow peer_headers jemalloc)
benchmark_program(pools/tbb TBB::tbb)

benchmark_program(futures/threadmill threadmill::executor)
benchmark_program(futures/folly peer_headers jemalloc folly)
benchmark_program(loops/threadmill threadmill::executor)
benchmark_program(loops/tbb TBB::tbb)

foreach(name allocations backlog efficiency idle)
  benchmark_program(alone/${name} threadmill::executor)
endforeach()

include(UseJava)
set(CMAKE_JAVA_COMPILE_FLAGS -Xlint:all -Werror)
add_jar(pools_jdk jdk/Driver.java jdk/Pools.java jdk/Tally.java
  ENTRY_POINT Driver OUTPUT_DIR ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
add_jar(futures_jdk jdk/Futures.java jdk/Pools.java jdk/Tally.java
  ENTRY_POINT Futures OUTPUT_DIR ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
