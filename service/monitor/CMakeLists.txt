threadmill_service_library(monitor
  SOURCES call_metrics.cc metrics_server.cc process_metrics.cc service_metrics.cc
  PUBLIC service_tasks threadmill::metrics
  PRIVATE prometheus-cpp::pull)
