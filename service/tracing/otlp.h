// Spans, and the bodies of the OTLP/HTTP requests and responses that carry them.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "absl/time/time.h"
#include "service/config/config.h"
#include "service/model/outcome.h"
#include "threadmill/duration.h"

namespace threadmill::service {

// A finished span.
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

// What came of one call to the collector.
struct ExportResult {
  // The collector took the request, though it may have rejected some of its spans.
  bool is_delivered = false;
  std::int64_t rejected_spans = 0;
  bool is_retryable = false;
  Duration retry_after = {};
  // Why spans were not taken. If all were, it is empty or the collector's warning.
  std::string error = {};
};

// Encoded and compressed as `config` says.
std::string EncodeExportRequest(std::span<const Span> spans, const TracingConfig& config);

// If `body` cannot be parsed, the HTTP status alone decides.
ExportResult DecodeExportResponse(int status, const std::string& body, OtlpEncoding encoding);

}  // namespace threadmill::service
