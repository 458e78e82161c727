find_package(absl REQUIRED)
find_package(Boost 1.74 CONFIG REQUIRED)
find_package(CLI11 CONFIG REQUIRED)
find_package(CURL 7.87 REQUIRED)  # For CURLOPT_QUICK_EXIT.
find_package(nlohmann_json CONFIG REQUIRED)
find_package(OpenSSL 3 REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(PostgreSQL REQUIRED)
find_package(simdjson CONFIG REQUIRED)
find_package(SQLite3 3.37 REQUIRED)  # For STRICT tables.
find_package(yaml-cpp CONFIG REQUIRED)
find_package(ZLIB REQUIRED)
# gRPC uses the prefix RE2. Sharing it would repeat this look-up, slow on Debian 13, at each run.
pkg_check_modules(LIBRE2 REQUIRED IMPORTED_TARGET GLOBAL re2)

# Tasks are allocated on one thread and freed on another, long after. glibc's malloc spent half of the
# gRPC thread's time on that.
option(THREADMILL_USE_JEMALLOC "Link the program with jemalloc" ON)
add_library(threadmill_allocator INTERFACE)
if(THREADMILL_USE_JEMALLOC)
  pkg_check_modules(JEMALLOC REQUIRED IMPORTED_TARGET GLOBAL jemalloc)
  target_link_libraries(threadmill_allocator INTERFACE PkgConfig::JEMALLOC)
endif()

# The console, bundled, the other files that the HTTP API serves, and the backends' SQL.
find_program(ESBUILD esbuild REQUIRED)
# The folder that has react, react-dom and scheduler, as Debian's node-react-dom installs them.
find_path(NODE_MODULES react-dom/client.js PATHS /usr/share/nodejs REQUIRED)
file(GLOB_RECURSE console_sources CONFIGURE_DEPENDS console/src/*)
file(GLOB_RECURSE sql_files CONFIGURE_DEPENDS backends/*.sql)
set(console ${CMAKE_CURRENT_SOURCE_DIR}/console/src)
set(assets console.js console.css ${console}/index.html ${console}/icon.svg
  ${CMAKE_CURRENT_SOURCE_DIR}/http/openapi.json ${sql_files})
add_custom_command(OUTPUT assets.cc
  COMMAND ${CMAKE_COMMAND} -E env NODE_PATH=${NODE_MODULES} ${ESBUILD} ${console}/main.tsx --bundle
    --minify --format=esm --target=es2022 --jsx=automatic --outfile=console.js --log-level=warning
  COMMAND ${CMAKE_COMMAND} -DOUTPUT=assets.cc "-DFILES=${assets}"
    -P ${CMAKE_CURRENT_SOURCE_DIR}/base/embed.cmake
  DEPENDS ${console_sources} http/openapi.json ${sql_files} base/embed.cmake VERBATIM)
add_library(threadmill_assets STATIC assets.cc)
target_include_directories(threadmill_assets PRIVATE ${PROJECT_SOURCE_DIR})
set_target_properties(threadmill_assets PROPERTIES EXPORT_COMPILE_COMMANDS OFF UNITY_BUILD OFF)

# Without this, a prefetch for writing is compiled as one for reading.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  add_compile_options(-mprfchw)
endif()

# threadmill_layer(<folder> <library>...): the files below the folder, as service_<its last part>.
function(threadmill_layer folder)
  cmake_path(GET folder FILENAME name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cc)
  list(FILTER sources EXCLUDE REGEX "/${folder}/(local|postgres)/")  # Those are layers of their own.
  list(FILTER sources EXCLUDE REGEX "/cli/(main|arguments|commands/serve).cc$")
  set(target service_${name})
  # The fuzzers link the two lowest layers by themselves.
  if(THREADMILL_MERGE_LAYERS AND NOT name MATCHES "^(base|model)$")
    set(target service_merged)
    add_library(service_${name} ALIAS ${target})
    list(FILTER ARGN EXCLUDE REGEX "^service_")
  else()
    add_library(${target} STATIC)
  endif()
  target_sources(${target} PRIVATE ${sources})
  target_include_directories(${target} PUBLIC ${PROJECT_SOURCE_DIR})
  target_link_libraries(${target} PUBLIC ${ARGN})
  # Their headers take longer to parse than the files do. So file-local names must not collide.
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
endfunction()

option(THREADMILL_MERGE_LAYERS "Compile the layers as one unit, for a quicker first build" OFF)
if(THREADMILL_MERGE_LAYERS)
  add_library(service_merged STATIC)
  target_link_libraries(service_merged PUBLIC service_model)
endif()
# The kernel's header that it needs clashes with the C library's.
set_source_files_properties(grpc/tcp_socket.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

# A layer may include only from those that it links, directly or not. `./dev check layers` sees to it.
threadmill_layer(base threadmill::executor absl::btree absl::cord absl::flat_hash_map absl::time
  $<TARGET_NAME_IF_EXISTS:absl::log_initialize> nlohmann_json::nlohmann_json PkgConfig::LIBRE2
  simdjson::simdjson)
threadmill_layer(model service_base)
threadmill_layer(config service_model CURL::libcurl OpenSSL::SSL PostgreSQL::PostgreSQL yaml-cpp)
threadmill_layer(handlers service_config simdjson::simdjson)
threadmill_layer(tracing service_config threadmill_protos)
threadmill_layer(execution service_handlers service_tracing)
threadmill_layer(remote service_execution)
threadmill_layer(backends service_remote)
threadmill_layer(jobs service_backends)
threadmill_layer(backends/local service_jobs threadmill_assets SQLite::SQLite3)
threadmill_layer(backends/postgres service_jobs threadmill_assets)
threadmill_layer(pools service_backends)
threadmill_layer(api service_pools threadmill_protos ZLIB::ZLIB)
threadmill_layer(monitor service_pools threadmill::metrics)
threadmill_layer(grpc service_api service_monitor gRPC::grpc++_reflection)
threadmill_layer(http service_api service_monitor threadmill_assets Boost::headers)
threadmill_layer(server service_grpc service_http service_local service_postgres)
threadmill_layer(cli service_server)
target_compile_definitions(service_base PUBLIC THREADMILL_VERSION="${PROJECT_VERSION}")

add_executable(threadmill cli/main.cc cli/arguments.cc cli/commands/serve.cc)
target_link_libraries(threadmill PRIVATE service_cli CLI11::CLI11 threadmill_allocator)
set_target_properties(threadmill PROPERTIES UNITY_BUILD ON
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
install(TARGETS threadmill)
install(FILES ${PROJECT_SOURCE_DIR}/deploy/threadmill.service DESTINATION lib/systemd/system)
install(FILES ${PROJECT_SOURCE_DIR}/deploy/completion.bash RENAME threadmill
  DESTINATION share/bash-completion/completions)
