threadmill_service_library(api
  SOURCES access.cc api.cc batch_reader.cc call.cc operations.cc outbox.cc pool_operations.cc
    receive_limiter.cc submit_stream.cc task_operations.cc unary_call.cc wire.cc wire_settings.cc
  PUBLIC service_pools threadmill_protos absl::btree)
