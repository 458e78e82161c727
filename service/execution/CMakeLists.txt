threadmill_service_library(execution
  SOURCES attempt_runner.cc
  PUBLIC service_handlers)
