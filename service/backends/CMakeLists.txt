threadmill_service_library(backends
  SOURCES pool.cc
  PUBLIC service_execution)
threadmill_service_library(memory
  SOURCES memory/memory_backend.cc memory/memory_pool.cc memory/memory_task.cc
    memory/memory_task_queueing.cc memory/task_table.cc
  PUBLIC service_backends absl::btree absl::flat_hash_map absl::hash)
add_subdirectory(postgres)
