threadmill_test(executor SOURCES
  admission_test.cc)
