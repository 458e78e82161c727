// Counts of gRPC calls, named and labelled as go-grpc-middleware does, so its dashboards fit.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <list>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "service/base/histogram.h"
#include "service/base/mutex.h"
#include "service/monitor/metrics_page.h"

namespace threadmill::service {

// Thread-safe.
class CallMetrics {
 public:
  static constexpr std::size_t kCodeCount = 17;

  class Method {
   public:
    explicit Method(Labels labels) : labels_(std::move(labels)) {}

    // Takes no lock.
    void Count(absl::StatusCode code, Duration elapsed) {
      handled_.at(static_cast<std::size_t>(code)).fetch_add(1, std::memory_order_relaxed);
      handling_.Observe(elapsed);
    }

   private:
    friend class CallMetrics;

    const Labels labels_;
    std::array<std::atomic<std::int64_t>, kCodeCount> handled_{};
    Histogram handling_;
  };

  // The result lives as long as this does.
  Method& Add(const std::string& service, const std::string& method, bool client_streams,
              bool server_streams) ABSL_LOCKS_EXCLUDED(mutex_) {
    const Lock lock(mutex_);
    return methods_.emplace_back(Labels{{"grpc_type", TypeName(client_streams, server_streams)},
                                        {"grpc_service", service},
                                        {"grpc_method", method}});
  }

  void Collect(MetricsPage& page) const ABSL_LOCKS_EXCLUDED(mutex_) {
    const Lock lock(mutex_);
    for (const Method& method : methods_) {
      // Zeros too, or `rate` would miss the first call with each code.
      for (std::size_t code = 0; code < kCodeCount; ++code) {
        page.Counter("grpc_server_handled_total", "Calls that ended, by status code.",
                     method.handled_.at(code),
                     With(method.labels_, "grpc_code", kCodeNames.at(code)));
      }
      page.Distribution("grpc_server_handling_seconds", "Time from a call's arrival to its end.",
                        method.handling_, method.labels_);
    }
  }

 private:
  // By number, as Go spells them.
  static constexpr std::array<const char*, CallMetrics::kCodeCount> kCodeNames = {
      "OK",       "Canceled",       "Unknown",          "InvalidArgument",   "DeadlineExceeded",
      "NotFound", "AlreadyExists",  "PermissionDenied", "ResourceExhausted", "FailedPrecondition",
      "Aborted",  "OutOfRange",     "Unimplemented",    "Internal",          "Unavailable",
      "DataLoss", "Unauthenticated"};

  static const char* TypeName(bool client_streams, bool server_streams) {
    if (client_streams) return server_streams ? "bidi_stream" : "client_stream";
    return server_streams ? "server_stream" : "unary";
  }

  mutable Mutex mutex_;
  std::list<Method> methods_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace threadmill::service
