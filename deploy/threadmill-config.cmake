# find_package(threadmill [COMPONENTS executor metrics])
#
# With no components, threadmill::metrics is there if it was installed and prometheus-cpp is found.
include(CMakeFindDependencyMacro)
find_dependency(absl)
find_dependency(Threads)
include(${CMAKE_CURRENT_LIST_DIR}/threadmill-executor.cmake)

if(EXISTS ${CMAKE_CURRENT_LIST_DIR}/threadmill-metrics.cmake)
  find_package(prometheus-cpp CONFIG QUIET)
  if(prometheus-cpp_FOUND)
    include(${CMAKE_CURRENT_LIST_DIR}/threadmill-metrics.cmake)
  endif()
endif()

foreach(component IN LISTS threadmill_FIND_COMPONENTS)
  if(threadmill_FIND_REQUIRED_${component} AND NOT TARGET threadmill::${component})
    set(threadmill_FOUND FALSE)
    set(threadmill_NOT_FOUND_MESSAGE
      "threadmill::${component} is not installed, or a library that it needs is missing")
  endif()
endforeach()
