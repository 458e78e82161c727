// A finished span.
#pragma once

#include <optional>
#include <string>

#include "absl/time/time.h"
#include "service/model/outcome.h"
#include "service/model/request.h"

namespace threadmill::service {

struct Span {
  const char* kind;  // Its name is this, and the handler.
  TraceContext context;
  std::optional<TraceContext> parent;
  absl::Time start;
  absl::Time end;
  std::string handler;
  std::string pool = {};
  std::string task_id = {};
  int attempt = 0;
  std::optional<Failure> failure = {};
};

}  // namespace threadmill::service
