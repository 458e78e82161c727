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
#include "service/monitor/family.h"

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
              bool server_streams) ABSL_LOCKS_EXCLUDED(mutex_);

  void Collect(Families& families) const ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  mutable Mutex mutex_;
  std::list<Method> methods_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace threadmill::service
