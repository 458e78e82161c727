threadmill_test(tasks SOURCES property_test.cc LIBRARIES service_tasks)
