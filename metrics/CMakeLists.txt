find_package(prometheus-cpp CONFIG REQUIRED GLOBAL)

add_library(threadmill_metrics src/pool_collector.cc)
target_link_libraries(threadmill_metrics PUBLIC threadmill::executor prometheus-cpp::core)
threadmill_public_library(metrics)
