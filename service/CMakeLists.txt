# threadmill_service_library(<name> SOURCES <file>... [PUBLIC <target>...] [PRIVATE <target>...])
# One layer of the service, as service_<name>.
function(threadmill_service_library name)
  cmake_parse_arguments(arg "" "" "SOURCES;PUBLIC;PRIVATE" ${ARGN})
  add_library(service_${name} STATIC ${arg_SOURCES})
  target_include_directories(service_${name} PUBLIC ${PROJECT_SOURCE_DIR})
  target_link_libraries(service_${name} PUBLIC ${arg_PUBLIC} PRIVATE ${arg_PRIVATE})
endfunction()

find_package(absl REQUIRED)
find_package(CURL REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)
pkg_check_modules(RE2 REQUIRED IMPORTED_TARGET GLOBAL re2)

add_subdirectory(base)
add_subdirectory(config)
add_subdirectory(handlers)
