# threadmill_service_library(<name> SOURCES <file>... [PUBLIC <target>...] [PRIVATE <target>...])
# One layer of the service, as service_<name>.
function(threadmill_service_library name)
  cmake_parse_arguments(arg "" "" "SOURCES;PUBLIC;PRIVATE" ${ARGN})
  add_library(service_${name} STATIC ${arg_SOURCES})
  target_include_directories(service_${name} PUBLIC ${PROJECT_SOURCE_DIR})
  target_link_libraries(service_${name} PUBLIC ${arg_PUBLIC} PRIVATE ${arg_PRIVATE})
  # Their headers take longer to parse than the files do. So file-local names must not collide.
  set_target_properties(service_${name} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  target_compile_options(service_${name} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
endfunction()

find_package(absl REQUIRED)
find_package(CURL REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(PostgreSQL REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)
pkg_check_modules(RE2 REQUIRED IMPORTED_TARGET GLOBAL re2)

# Tasks are allocated on one thread and freed on another, long after. glibc's malloc spent half of the
# gRPC thread's time on that.
option(THREADMILL_USE_JEMALLOC "Link the program with jemalloc" ON)
add_library(threadmill_allocator INTERFACE)
if(THREADMILL_USE_JEMALLOC)
  pkg_check_modules(JEMALLOC REQUIRED IMPORTED_TARGET GLOBAL jemalloc)
  target_link_libraries(threadmill_allocator INTERFACE PkgConfig::JEMALLOC)
endif()

# The layers, lowest first. A folder may include only from those before it; `./dev check layers`
# reads this list.
foreach(layer base model config handlers execution backends pools api monitor grpc server cli)
  add_subdirectory(${layer})
endforeach()
