find_package(OpenSSL 3 REQUIRED)
find_package(yaml-cpp CONFIG REQUIRED)

threadmill_service_library(config
  SOURCES access.cc address.cc credentials.cc load.cc node.cc params.cc read_access.cc
    read_handler.cc read_http.cc read_pool.cc read_postgres.cc read_program.cc sources.cc yaml.cc
  PUBLIC service_model
  PRIVATE OpenSSL::SSL PkgConfig::RE2 yaml-cpp CURL::libcurl PostgreSQL::PostgreSQL)
