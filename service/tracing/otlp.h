// The bodies of OTLP/HTTP's requests and responses.
#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "service/config/tracing.h"
#include "service/tracing/span.h"
#include "threadmill/duration.h"

namespace threadmill::service {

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
