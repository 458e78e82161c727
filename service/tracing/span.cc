#include "service/tracing/span.h"

#include <nlohmann/json.hpp>

#include "absl/strings/str_cat.h"
#include "service/base/text.h"

namespace threadmill::service {
namespace {

using nlohmann::json;

constexpr int kInternalSpan = 1;
constexpr int kErrorStatus = 2;

json Attributes(const StringMap& texts) {
  json list = json::array();
  for (const auto& [key, text] : texts) {
    if (!text.empty()) list.push_back({{"key", key}, {"value", {{"stringValue", text}}}});
  }
  return list;
}

json Encode(const Span& span) {
  json object = {
      {"traceId", span.context.TraceId()},
      {"spanId", span.context.SpanId()},
      {"name", absl::StrCat(span.kind, " ", span.handler)},
      {"kind", kInternalSpan},
      {"startTimeUnixNano", std::to_string(absl::ToUnixNanos(span.start))},
      {"endTimeUnixNano", std::to_string(absl::ToUnixNanos(span.end))},
      {"attributes",
       Attributes({{"threadmill.handler", span.handler},
                   {"threadmill.pool", span.pool},
                   {"threadmill.task.id", span.task_id},
                   {"error.type", span.failure ? std::string(span.failure->ReasonName()) : ""}})}};
  if (span.parent) object["parentSpanId"] = span.parent->SpanId();
  if (span.attempt > 0)
    object["attributes"].push_back(
        {{"key", "threadmill.attempt"}, {"value", {{"intValue", std::to_string(span.attempt)}}}});
  if (span.failure) object["status"] = {{"code", kErrorStatus}, {"message", span.failure->message}};
  return object;
}

}  // namespace

std::string EncodeSpans(std::span<const Span> spans, const StringMap& resource) {
  json request;
  json& group = request["resourceSpans"][0];
  group["resource"]["attributes"] = Attributes(resource);
  json& scope = group["scopeSpans"][0];
  scope["scope"] = {{"name", "threadmill"}, {"version", kVersion}};
  for (const Span& span : spans) scope["spans"].push_back(Encode(span));
  return request.dump(-1, ' ', false, json::error_handler_t::replace);
}

}  // namespace threadmill::service
