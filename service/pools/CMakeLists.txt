threadmill_service_library(pools
  SOURCES config_snapshot.cc listing.cc pool_registry.cc task_router.cc
  PUBLIC service_backends)
