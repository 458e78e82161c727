find_package(absl REQUIRED)
find_package(Threads REQUIRED)

add_library(threadmill_executor
  src/adaptive_limit.cc
  src/backoff_lock.cc
  src/chunk_list.cc
  src/cpus.cc
  src/event.cc
  src/fifo_queue.cc
  src/future_state.cc
  src/pool_admission.cc
  src/pool_lifecycle.cc
  src/pool_limits.cc
  src/pool_stats.cc
  src/pool_threads.cc
  src/reservation.cc
  src/scheduled_executor.cc
  src/scheduler.cc
  src/settings.cc
  src/task.cc
  src/thread.cc
  src/thread_pool_executor.cc
  src/timer_queue.cc
  src/uncaught.cc)
target_link_libraries(threadmill_executor
  PUBLIC absl::cleanup absl::core_headers absl::status absl::statusor Threads::Threads
  PRIVATE absl::flat_hash_map absl::inlined_vector absl::memory absl::strings)
threadmill_public_library(executor)
