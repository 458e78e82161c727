find_package(CLI11 CONFIG REQUIRED)

threadmill_service_library(cli
  SOURCES check.cc client.cc client_access.cc console.cc dashboard.cc describe.cc inputs.cc
    interrupts.cc map.cc map_run.cc outputs.cc pool_commands.cc progress.cc requests.cc table.cc
    task_commands.cc task_stream.cc terminal.cc top.cc
  PUBLIC service_api)

add_executable(threadmill main.cc arguments.cc serve.cc)
target_link_libraries(threadmill PRIVATE service_cli service_server CLI11::CLI11 threadmill_allocator)
set_target_properties(threadmill PROPERTIES UNITY_BUILD OFF
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
install(TARGETS threadmill)
