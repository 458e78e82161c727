#include "service/tracing/otlp.h"

#include <tuple>

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/gzip_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/util/json_util.h>

#include "absl/strings/str_cat.h"
#include "otlp/v1/traces.pb.h"
#include "service/base/big_endian.h"
#include "service/base/text.h"

namespace threadmill::service {
namespace {

constexpr int kInternalSpan = 1;
constexpr int kErrorStatus = 2;

// Empty texts are left out.
template <typename Message>
void AddAttributes(const StringMap& texts, Message& message) {
  for (const auto& [key, text] : texts) {
    if (text.empty()) continue;
    otlp::v1::Attribute& attribute = *message.add_attributes();
    attribute.set_key(key);
    attribute.mutable_value()->set_string_value(AsUtf8(text));
  }
}

void SetIds(const Span& span, OtlpEncoding encoding, otlp::v1::Span& message) {
  if (encoding == OtlpEncoding::kJson) {
    message.set_trace_id(span.context.TraceId());
    message.set_span_id(span.context.SpanId());
    if (span.parent) message.set_parent_span_id(span.parent->SpanId());
  } else {
    AppendBigEndian(*message.mutable_binary_trace_id(), span.context.trace_high, 8);
    AppendBigEndian(*message.mutable_binary_trace_id(), span.context.trace_low, 8);
    AppendBigEndian(*message.mutable_binary_span_id(), span.context.span, 8);
    if (span.parent)
      AppendBigEndian(*message.mutable_binary_parent_span_id(), span.parent->span, 8);
  }
}

otlp::v1::Span SpanMessage(const Span& span, OtlpEncoding encoding) {
  otlp::v1::Span message;
  SetIds(span, encoding, message);
  message.set_name(absl::StrCat(span.kind, " ", span.handler));
  message.set_kind(kInternalSpan);
  message.set_start_time_unix_nano(absl::ToUnixNanos(span.start));
  message.set_end_time_unix_nano(absl::ToUnixNanos(span.end));
  AddAttributes({{"threadmill.handler", span.handler},
                 {"threadmill.pool", span.pool},
                 {"threadmill.task.id", span.task_id},
                 {"error.type", span.failure ? std::string(span.failure->ReasonName()) : ""}},
                message);
  if (span.attempt > 0) {
    otlp::v1::Attribute& attempt = *message.add_attributes();
    attempt.set_key("threadmill.attempt");
    attempt.mutable_value()->set_int_value(span.attempt);
  }
  if (span.failure) {
    message.mutable_status()->set_code(kErrorStatus);
    message.mutable_status()->set_message(span.failure->message);
  }
  return message;
}

std::string SerializeOtlp(const otlp::v1::ExportRequest& request, OtlpEncoding encoding) {
  if (encoding == OtlpEncoding::kProtobuf) return request.SerializeAsString();
  std::string json;
  // It fails only for well-known types, and the request has none.
  std::ignore = google::protobuf::util::MessageToJsonString(request, &json);
  return json;
}

// An empty message if `body` is not valid.
template <typename Message>
Message ParseOtlp(const std::string& body, OtlpEncoding encoding) {
  google::protobuf::util::JsonParseOptions options;
  options.ignore_unknown_fields = true;
  Message message;
  const bool is_valid =
      encoding == OtlpEncoding::kProtobuf
          ? message.ParseFromString(body)
          : google::protobuf::util::JsonStringToMessage(body, &message, options).ok();
  return is_valid ? message : Message();
}

std::string Gzipped(const std::string& bytes) {
  std::string compressed;
  google::protobuf::io::StringOutputStream sink(&compressed);
  google::protobuf::io::GzipOutputStream gzip(&sink);
  google::protobuf::io::CodedOutputStream(&gzip).WriteString(bytes);
  gzip.Close();
  return compressed;
}

}  // namespace

std::string EncodeExportRequest(std::span<const Span> spans, const TracingConfig& config) {
  otlp::v1::ExportRequest request;
  otlp::v1::ResourceSpans& group = *request.add_resource_spans();
  AddAttributes(config.resource, *group.mutable_resource());
  otlp::v1::ScopeSpans& scope = *group.add_scope_spans();
  scope.mutable_scope()->set_name("threadmill");
  scope.mutable_scope()->set_version(kVersion);
  for (const Span& span : spans) *scope.add_spans() = SpanMessage(span, config.encoding);
  const std::string body = SerializeOtlp(request, config.encoding);
  return config.uses_gzip ? Gzipped(body) : body;
}

ExportResult DecodeExportResponse(int status, const std::string& body, OtlpEncoding encoding) {
  if (status / 100 == 2) {
    const auto response = ParseOtlp<otlp::v1::ExportResponse>(body, encoding);
    return {.is_delivered = true,
            .rejected_spans = response.partial_success().rejected_spans(),
            .error = response.partial_success().error_message()};
  }
  const auto failure = ParseOtlp<otlp::v1::ExportError>(body, encoding);
  return {.is_retryable = status == 429 || (status >= 502 && status <= 504),
          .error = absl::StrCat("it answered ", status, failure.message().empty() ? "" : ": ",
                                failure.message())};
}

}  // namespace threadmill::service
