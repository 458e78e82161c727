threadmill_service_library(monitor
  SOURCES metrics_server.cc service_metrics.cc
  PUBLIC service_tasks threadmill::metrics
  PRIVATE prometheus-cpp::pull)
