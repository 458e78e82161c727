threadmill_service_library(base
  SOURCES clock.cc fd.cc log.cc text.cc units.cc
  PUBLIC threadmill::executor absl::strings absl::time $<TARGET_NAME_IF_EXISTS:absl::log_initialize>
  PRIVATE nlohmann_json::nlohmann_json PkgConfig::RE2)
target_compile_definitions(service_base PUBLIC THREADMILL_VERSION="${PROJECT_VERSION}")
