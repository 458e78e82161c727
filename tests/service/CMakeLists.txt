threadmill_test(service SOURCES property_test.cc LIBRARIES service_server)
