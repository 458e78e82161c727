// Where spans go, and which.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>

#include "service/model/request.h"

namespace threadmill::service {

struct TracingConfig {
  bool operator==(const TracingConfig&) const = default;

  std::string url = {};    // With its path. Empty is no tracing.
  StringMap headers = {};  // They may hold secrets.
  std::string ca_file = {};
  StringMap resource = {{"service.name", "threadmill"}};
  double sample_ratio = 1;
  bool follows_caller = true;  // Whether a caller's sampling flag prevails over that.
  std::chrono::milliseconds timeout{10'000};
  std::chrono::milliseconds delay{1000};  // Between batches that are not full.
  std::int64_t queue_size = 8192;
  std::int64_t batch_size = 512;
};

}  // namespace threadmill::service
