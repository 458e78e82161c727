threadmill_test(metrics SOURCES pool_collector_test.cc LIBRARIES threadmill::metrics)
