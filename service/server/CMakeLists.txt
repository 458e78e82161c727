threadmill_service_library(core
  SOURCES service_core.cc
  PUBLIC service_api
  PRIVATE service_memory service_postgres)
threadmill_service_library(server
  SOURCES server.cc
  PUBLIC service_core service_grpc)
