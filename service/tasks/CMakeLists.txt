threadmill_service_library(tasks
  SOURCES control.cc job.cc job_table.cc job_turns.cc layout.cc listing.cc pool.cc refusal.cc
    task_service.cc
  PUBLIC service_handlers absl::btree absl::flat_hash_map absl::hash)
