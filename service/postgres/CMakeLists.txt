find_package(OpenSSL REQUIRED)

threadmill_service_library(postgres
  SOURCES admission.cc claim.cc connection.cc desk.cc exchange.cc feeder.cc followers.cc herald.cc
    leases.cc lister.cc postgres_store.cc schema.cc sweeper.cc task_row.cc
  PUBLIC service_tasks
  PRIVATE PostgreSQL::PostgreSQL OpenSSL::Crypto)
