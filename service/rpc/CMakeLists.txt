threadmill_service_library(rpc
  SOURCES auth.cc batch_reader.cc call.cc convert.cc hang_up.cc health.cc listener.cc loop.cc method_table.cc
    outbox.cc pool_methods.cc read_gate.cc server.cc submit_stream.cc task_methods.cc tls.cc unary_call.cc
  PUBLIC service_monitor service_tasks
  PRIVATE threadmill_protos gRPC::grpc++_reflection)
