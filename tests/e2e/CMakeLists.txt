# The real program, driven by Python's stock gRPC client. Each file becomes a test labelled e2e.
find_program(THREADMILL_PYTHON python3 PATHS /usr/bin NO_DEFAULT_PATH REQUIRED
  DOC "A Python with grpcio and pytest")
find_program(GRPC_PYTHON_PLUGIN grpc_python_plugin REQUIRED)
find_program(PROTOC protoc REQUIRED)

set(contract ${PROJECT_SOURCE_DIR}/protos/threadmill/v1/executor.proto)
add_custom_command(OUTPUT threadmill/v1/executor_pb2.py
  COMMAND ${PROTOC} -I${PROJECT_SOURCE_DIR}/protos --python_out=. --grpc_out=.
    --plugin=protoc-gen-grpc=${GRPC_PYTHON_PLUGIN} ${contract}
  COMMAND ${PROTOC} -I${GRPC_PROTO_DIR}/grpc/health/v1 --python_out=. health.proto
  DEPENDS ${contract})
add_custom_target(e2e_stubs ALL DEPENDS threadmill/v1/executor_pb2.py)

set(environment
  THREADMILL_BINARY=${PROJECT_BINARY_DIR}/threadmill
  PYTHONPATH=${CMAKE_CURRENT_BINARY_DIR}
  PYTHONDONTWRITEBYTECODE=1)
file(GLOB files CONFIGURE_DEPENDS test_*.py)
foreach(file IN LISTS files)
  cmake_path(GET file STEM name)
  add_test(NAME e2e.${name} COMMAND ${THREADMILL_PYTHON} -m pytest -q -p no:cacheprovider ${file})
  set_tests_properties(e2e.${name} PROPERTIES LABELS e2e TIMEOUT 600 ENVIRONMENT "${environment}")
endforeach()
