find_package(OpenSSL REQUIRED)

threadmill_service_library(postgres
  SOURCES admission.cc claim.cc claimer.cc connection.cc leases.cc lister.cc notifier.cc
    postgres_backend.cc request_batcher.cc schema.cc statement.cc sweeper.cc task_row.cc
    waiter_table.cc write_and_claim.cc
  PUBLIC service_backends absl::flat_hash_map PostgreSQL::PostgreSQL
  PRIVATE OpenSSL::Crypto)
