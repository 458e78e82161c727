find_package(absl REQUIRED)
find_package(Threads REQUIRED)

add_library(threadmill_executor
  src/adaptive_limit.cc
  src/backoff_lock.cc
  src/block_cache.cc
  src/chunk_list.cc
  src/coroutine_ramp.cc
  src/coroutine_state.cc
  src/cpus.cc
  src/dependency.cc
  src/event.cc
  src/executor.cc
  src/failure.cc
  src/fifo_queue.cc
  src/future_state.cc
  src/join.cc
  src/listener.cc
  src/manual_executor.cc
  src/needed_tasks.cc
  src/parallel_loop.cc
  src/pool_admission.cc
  src/pool_lifecycle.cc
  src/pool_limits.cc
  src/pool_rejection.cc
  src/pool_slots.cc
  src/pool_stats.cc
  src/pool_threads.cc
  src/reservation.cc
  src/scheduled_executor.cc
  src/scheduler.cc
  src/semaphore.cc
  src/serial_executor.cc
  src/settings.cc
  src/task.cc
  src/task_group.cc
  src/task_producer.cc
  src/thread.cc
  src/thread_pool_executor.cc
  src/timeout.cc
  src/timer_queue.cc
  src/uncaught.cc)
target_link_libraries(threadmill_executor
  PUBLIC absl::any_invocable absl::cleanup absl::core_headers absl::function_ref absl::status
         absl::statusor Threads::Threads
  PRIVATE absl::flat_hash_map absl::flat_hash_set absl::inlined_vector absl::memory absl::strings)
# Their headers take longer to parse than the files do. So file-local names must not collide.
set_target_properties(threadmill_executor PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
# Submitting and taking a task are slower when GCC compiles them as part of a large unit.
set_source_files_properties(src/pool_threads.cc src/thread_pool_executor.cc
  PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
threadmill_public_library(executor)

if(THREADMILL_INSTALL)
  # The paths are relative to the file, so that an installation can be moved.
  file(RELATIVE_PATH includedir_from_pkgconfig
    ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
  get_target_property(pkgconfig_requires threadmill_executor LINK_LIBRARIES)
  list(FILTER pkgconfig_requires INCLUDE REGEX "^absl::")
  list(TRANSFORM pkgconfig_requires REPLACE "::" "_")
  list(JOIN pkgconfig_requires " " pkgconfig_requires)
  configure_file(threadmill.pc.in threadmill.pc @ONLY)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/threadmill.pc
    DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endif()
