threadmill_test(service
  SOURCES api_test.cc attempt_runner_test.cc breaker_test.cc claiming_test.cc cli_test.cc
    clients_test.cc following_test.cc forks_test.cc handlers_test.cc
    http_test.cc jobs_test.cc journal_test.cc ledger_test.cc limits_test.cc
    local_backend_test.cc monitor_test.cc postgres_test.cc property_test.cc
    remote_test.cc request_pipe_test.cc sandbox_test.cc
    reply_coalescer_test.cc schedule_test.cc settings_test.cc task_output_test.cc verdict_test.cc
    rollout_plan_test.cc worker_exchange_test.cc worker_protocol_test.cc
  LIBRARIES service_cli
  FILTER -PostgresTest.*)

# These share one database server.
add_test(NAME PostgresTest COMMAND /usr/bin/python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/with_postgres.py
  $<TARGET_FILE:service_test> --gtest_filter=PostgresTest.*)
set_tests_properties(PostgresTest PROPERTIES LABELS service TIMEOUT 300
  ENVIRONMENT PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/e2e)

# The code under test is optimised in its own libraries, and this halves the build of its tests.
target_compile_options(service_test PRIVATE -O0)
