find_package(civetweb CONFIG REQUIRED)

threadmill_service_library(monitor
  SOURCES call_metrics.cc metrics_server.cc process_metrics.cc service_metrics.cc
  PUBLIC service_pools threadmill::metrics
  PRIVATE civetweb::civetweb civetweb::civetweb-cpp prometheus-cpp::pull)
