#include "service/tracing/tracer.h"

#include <algorithm>
#include <cmath>
#include <iterator>

#include "service/base/backoff.h"
#include "service/base/log.h"
#include "service/base/text.h"
#include "service/tracing/collector_client.h"

namespace threadmill::service {
namespace {

constexpr int kMostExportTries = 4;
constexpr std::size_t kLongestSpanError = 256;

}  // namespace

absl::StatusOr<std::unique_ptr<Tracer>> Tracer::Create(TracingConfig config,
                                                       const std::string& instance) {
  curl_global_init(CURL_GLOBAL_DEFAULT);
  config.resource.insert({{"service.instance.id", instance}, {"service.version", kVersion}});
  auto tracer = std::make_unique<Tracer>(std::move(config));
  ASSIGN_OR_RETURN(tracer->thread_,
                   Thread::Start("traces", [&self = *tracer] { self.ExportUntilStopped(); }));
  return tracer;
}

Tracer::~Tracer() {
  const Lock lock(mutex_);
  give_up_at_ = After(std::chrono::seconds(1));
  changed_.notify_one();
}

TraceContext Tracer::ParentFor(const std::optional<TraceContext>& caller,
                               const std::string& handler, absl::Time now) {
  if (caller && config_.follows_caller) return *caller;
  TraceContext parent = caller ? *caller : TraceContext::NewRoot();
  // The last 56 bits are those that W3C means to be random.
  parent.is_sampled =
      std::ldexp(static_cast<double>(parent.trace_low << 8 >> 11), -53) < config_.sample_ratio;
  if (!caller && parent.is_sampled)
    Record({"submit", parent, std::nullopt, now, now,
            Shortened(handler.empty() ? "default" : handler)});
  return parent;
}

void Tracer::Record(Span span) {
  if (span.failure) span.failure->message = Shortened(span.failure->message, kLongestSpanError);
  const Lock lock(mutex_);
  if (std::ssize(queue_) >= config_.queue_size) {
    ++dropped_;
    return;
  }
  queue_.push_back(std::move(span));
  if (std::ssize(queue_) == config_.batch_size) changed_.notify_one();
}

std::vector<Span> Tracer::TakeBatch() {
  const Lock lock(mutex_);
  const auto end = queue_.begin() + std::min(std::ssize(queue_), config_.batch_size);
  std::vector<Span> batch(std::move_iterator(queue_.begin()), std::move_iterator(end));
  queue_.erase(queue_.begin(), end);
  return batch;
}

void Tracer::Wait(Deadline until, absl::FunctionRef<bool()> is_over) {
  const Lock lock(mutex_);
  changed_.wait_until(mutex_, until, is_over);
}

ExportResult Tracer::ExportWithRetries(CollectorClient& collector, std::span<const Span> batch) {
  const std::string body = EncodeExportRequest(batch, config_);
  for (int tries = 1;; ++tries) {
    Wait(throttled_until_, [this] { return give_up_at_.load() < throttled_until_; });
    if (Clock::now() < throttled_until_)
      return {.error = "the server exits before the collector's Retry-After has passed"};
    ExportResult result = collector.Export(body);
    throttled_until_ = After(result.retry_after);
    if (!result.is_retryable || tries == kMostExportTries || IsStopping()) return result;
    Wait(After(Backoff(config_.delay, 8 * config_.delay, tries)), [this] { return IsStopping(); });
  }
}

void Tracer::Count(std::int64_t spans, const ExportResult& result) {
  const std::int64_t dropped =
      result.is_delivered ? std::clamp<std::int64_t>(result.rejected_spans, 0, spans) : spans;
  const char* const warning = !result.is_delivered    ? "spans cannot be exported"
                              : dropped > 0           ? "the collector rejected spans"
                              : !result.error.empty() ? "the collector sent a warning"
                                                      : "";
  const bool is_new = std::exchange(last_warning_, warning) != warning;
  if (is_new && !last_warning_.empty())
    Log(Level::kWarning, warning, {{"dropped", dropped}, {"error", Shortened(result.error)}});
  exported_ += spans - dropped;
  dropped_ += dropped;
}

void Tracer::ExportUntilStopped() {
  CollectorClient collector(config_, give_up_at_);
  while (Clock::now() < give_up_at_.load()) {
    Wait(After(config_.delay), [this]() ABSL_NO_THREAD_SAFETY_ANALYSIS {
      return std::ssize(queue_) >= config_.batch_size || IsStopping();
    });
    const bool is_last = IsStopping();
    const std::vector<Span> batch = TakeBatch();
    if (batch.empty() && is_last) return;
    if (!batch.empty()) Count(std::ssize(batch), ExportWithRetries(collector, batch));
  }
}

}  // namespace threadmill::service
