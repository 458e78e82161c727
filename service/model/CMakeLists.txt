threadmill_service_library(model
  SOURCES failure.cc pool_settings.cc refusal.cc request.cc
  PUBLIC service_base absl::cord)
