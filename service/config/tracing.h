// Where spans go, and which.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>

#include "service/model/request.h"

namespace threadmill::service {

enum class OtlpEncoding : std::uint8_t { kJson, kProtobuf };

struct TracingConfig {
  bool operator==(const TracingConfig&) const = default;

  std::string url = {};    // With its path. Empty is no tracing.
  StringMap headers = {};  // They may hold secrets.
  OtlpEncoding encoding = OtlpEncoding::kJson;
  bool uses_gzip = false;
  std::string ca_file = {};
  std::string client_cert_file = {};
  std::string client_key_file = {};
  StringMap resource = {{"service.name", "threadmill"}};
  double sample_ratio = 1;
  bool follows_caller = true;  // Whether a caller's sampling flag prevails over that.
  std::chrono::milliseconds timeout{10'000};  // For one call. 0 is none.
  std::chrono::milliseconds delay{1000};      // Between batches that are not full.
  std::int64_t queue_size = 8192;
  std::int64_t batch_size = 512;
};

}  // namespace threadmill::service
