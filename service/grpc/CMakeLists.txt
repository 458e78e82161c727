threadmill_service_library(grpc
  SOURCES grpc_call.cc grpc_server.cc hang_up.cc health.cc listener.cc loop.cc tls.cc
  PUBLIC service_api service_monitor
  PRIVATE gRPC::grpc++_reflection)
