# The real program, driven by Python's stock gRPC client.
find_program(GRPC_PYTHON_PLUGIN grpc_python_plugin REQUIRED)
find_program(PROTOC protoc REQUIRED)

set(contract ${PROJECT_SOURCE_DIR}/protos/threadmill/v1/executor.proto
  ${PROJECT_SOURCE_DIR}/protos/threadmill/v1/worker.proto)
add_custom_command(OUTPUT threadmill/v1/executor_pb2.py
  COMMAND ${PROTOC} -I${PROJECT_SOURCE_DIR}/protos --python_out=. --grpc_out=.
    --plugin=protoc-gen-grpc=${GRPC_PYTHON_PLUGIN} ${contract}
  COMMAND ${PROTOC} -I${PROJECT_SOURCE_DIR}/protos/grpc/health/v1 --python_out=. health.proto
  DEPENDS ${contract})
add_custom_target(e2e_stubs ALL DEPENDS threadmill/v1/executor_pb2.py)

threadmill_python_tests(e2e)
