#include "service/monitor/call_metrics.h"

namespace threadmill::service {
namespace {

// By number, as Go spells them.
constexpr std::array<const char*, CallMetrics::kCodeCount> kCodeNames = {
    "OK",       "Canceled",       "Unknown",          "InvalidArgument",   "DeadlineExceeded",
    "NotFound", "AlreadyExists",  "PermissionDenied", "ResourceExhausted", "FailedPrecondition",
    "Aborted",  "OutOfRange",     "Unimplemented",    "Internal",          "Unavailable",
    "DataLoss", "Unauthenticated"};

const char* TypeName(bool client_streams, bool server_streams) {
  if (client_streams) return server_streams ? "bidi_stream" : "client_stream";
  return server_streams ? "server_stream" : "unary";
}

}  // namespace

CallMetrics::Method& CallMetrics::Add(const std::string& service, const std::string& method,
                                      bool client_streams, bool server_streams) {
  const Lock lock(mutex_);
  return methods_.emplace_back(Labels{{"grpc_type", TypeName(client_streams, server_streams)},
                                      {"grpc_service", service},
                                      {"grpc_method", method}});
}

void CallMetrics::Collect(Families& families) const {
  auto handled =
      Family::Counter(families, "grpc_server_handled_total", "Calls that ended, by status code.");
  auto handling = Family::Durations(families, "grpc_server_handling_seconds",
                                    "Time from a call's arrival to its end.");
  const Lock lock(mutex_);
  for (const Method& method : methods_) {
    // Zeros too, or `rate` would miss the first call with each code.
    for (std::size_t code = 0; code < kCodeCount; ++code) {
      Labels labels = method.labels_;
      labels.push_back({"grpc_code", kCodeNames.at(code)});
      handled.Add(method.handled_.at(code), std::move(labels));
    }
    handling.Add(method.handling_, method.labels_);
  }
}

}  // namespace threadmill::service
