// Samples traces, and sends their spans to a collector over OTLP/HTTP.
#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "service/base/mutex.h"
#include "service/config/config.h"
#include "service/tracing/otlp.h"
#include "threadmill/thread.h"

namespace threadmill::service {

class CollectorClient;

// Thread-safe. A thread of its own does the sending, and a span for which there is no room is
// dropped.
class Tracer {
 public:
  static absl::StatusOr<std::unique_ptr<Tracer>> Create(TracingConfig config,
                                                        const std::string& instance);

  explicit Tracer(TracingConfig config) : config_(std::move(config)) {}
  // It gives what is left a second to be sent.
  ~Tracer();

  // The parent of a task's spans: the caller's span or, for want of one, the root of a new trace.
  TraceContext ParentFor(const std::optional<TraceContext>& caller, const std::string& handler,
                         absl::Time now);
  void Record(Span span) ABSL_LOCKS_EXCLUDED(mutex_);

  std::int64_t exported() const { return exported_; }
  std::int64_t dropped() const { return dropped_; }

 private:
  void ExportUntilStopped();
  ExportResult ExportWithRetries(CollectorClient& collector, std::span<const Span> batch);
  // Counts a batch's spans as exported or dropped. Logs a warning, unless the last batch had the
  // same one.
  void Count(std::int64_t spans, const ExportResult& result);
  // Returns at `until`, or earlier if `is_over`, which it asks under the lock at each wake-up.
  void Wait(Deadline until, absl::FunctionRef<bool()> is_over) ABSL_LOCKS_EXCLUDED(mutex_);
  bool IsStopping() const { return give_up_at_.load() != kNever; }
  std::vector<Span> TakeBatch() ABSL_LOCKS_EXCLUDED(mutex_);

  const TracingConfig config_;
  std::atomic<Deadline> give_up_at_ = kNever;
  std::atomic<std::int64_t> exported_ = 0;
  std::atomic<std::int64_t> dropped_ = 0;
  // Only the sending thread uses these two.
  Deadline throttled_until_;  // The end of the collector's Retry-After.
  std::string_view last_warning_;
  Mutex mutex_;
  std::condition_variable_any changed_;
  std::deque<Span> queue_ ABSL_GUARDED_BY(mutex_);
  Thread thread_;
};

}  // namespace threadmill::service
