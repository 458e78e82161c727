threadmill_test(executor SOURCES
  adaptive_limit_test.cc
  admission_test.cc
  any_executor_test.cc
  asio_test.cc
  channel_test.cc
  coroutine_executor_test.cc
  coroutine_lambda_test.cc
  coroutine_test.cc
  cpus_test.cc
  empty_values_test.cc
  executors_test.cc
  future_graph_test.cc
  future_test.cc
  hooks_test.cc
  invoke_test.cc
  join_test.cc
  keep_alive_test.cc
  long_chain_test.cc
  manual_executor_test.cc
  memory_meter.cc
  memory_test.cc
  nested_wait_test.cc
  offer_test.cc
  parallel_for_test.cc
  pause_test.cc
  predict_test.cc
  queue_order_test.cc
  queue_snapshot_test.cc
  reconfigure_test.cc
  rejection_test.cc
  remove_test.cc
  run_state_test.cc
  scheduled_executor_test.cc
  scheduled_queue_test.cc
  semaphore_test.cc
  serial_executor_test.cc
  settings_test.cc
  slots_test.cc
  stoppable_wait_test.cc
  stress_test.cc
  structured_stress_test.cc
  task_group_test.cc
  task_test.cc
  then_test.cc
  thread_factory_test.cc
  timer_queue_test.cc
  unread_exception_test.cc
  wake_up_test.cc
  work_queue_test.cc)
# For memory_meter.cc.
target_link_options(executor_test PRIVATE LINKER:--wrap=mmap,--wrap=munmap)

# A program of its own, since ThreadSanitizer and qemu-user allow no new threads after a fork.
threadmill_test(fork SOURCES fork_test.cc)

# The tests that depend most on the compiler, for tests/checks/compilers. They build in a third of
# the time that all take.
add_executable(coroutines_test EXCLUDE_FROM_ALL
  coroutine_executor_test.cc coroutine_lambda_test.cc coroutine_test.cc structured_stress_test.cc
  task_group_test.cc)
target_link_libraries(coroutines_test PRIVATE test_support GTest::gtest_main)
set_target_properties(coroutines_test PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
