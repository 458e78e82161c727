threadmill_service_library(handlers
  SOURCES builtin.cc command.cc handler.cc http.cc pipe.cc process.cc run_program.cc
    scratch_folder.cc worker.cc worker_process.cc worker_protocol.cc worker_supervisor.cc
  PUBLIC service_config
  PRIVATE CURL::libcurl nlohmann_json::nlohmann_json)
