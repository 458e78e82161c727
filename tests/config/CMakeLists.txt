threadmill_test(config
  SOURCES apps_test.cc errors_test.cc load_test.cc params_test.cc sandbox_test.cc watcher_test.cc
  LIBRARIES service_config)
