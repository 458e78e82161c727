#include "service/tracing/tracer.h"

#include <array>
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
  ASSIGN_OR_RETURN(EventFd wake_up, EventFd::Create());
  auto tracer = std::make_unique<Tracer>(std::move(config), std::move(wake_up));
  ASSIGN_OR_RETURN(tracer->thread_, ThreadPoolExecutor::Create({.core_size = 1, .name = "traces"}));
  RETURN_IF_ERROR(tracer->thread_->Execute([&self = *tracer] { self.ExportUntilStopped(); }));
  return tracer;
}

Tracer::~Tracer() {
  give_up_at_ = After(std::chrono::seconds(1));
  wake_up_.Set();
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
  if (std::ssize(queue_) == config_.batch_size) wake_up_.Set();
}

std::vector<Span> Tracer::TakeBatch() {
  const Lock lock(mutex_);
  const auto end = queue_.begin() + std::min(std::ssize(queue_), config_.batch_size);
  std::vector<Span> batch(std::move_iterator(queue_.begin()), std::move_iterator(end));
  queue_.erase(queue_.begin(), end);
  return batch;
}

bool Tracer::HasFullBatch() {
  const Lock lock(mutex_);
  return std::ssize(queue_) >= config_.batch_size;
}

void Tracer::ExportUntilStopped() {
  CollectorClient collector(config_, give_up_at_);
  const auto is_stopping = [this] { return give_up_at_.load() != kNever; };
  const auto pause = [&](Duration span) {
    std::array fds = {Readable(wake_up_.fd())};
    if (!is_stopping()) Poll(fds, After(span));
    wake_up_.Clear();
  };
  for (bool was_up = true; Clock::now() < give_up_at_.load();) {
    if (!HasFullBatch()) pause(config_.delay);
    const bool is_last = is_stopping();
    const std::vector<Span> batch = TakeBatch();
    if (batch.empty() && is_last) return;
    if (batch.empty()) continue;
    const std::string body = EncodeSpans(batch, config_.resource);
    absl::Status sent = collector.Post(body);
    for (int tries = 1; absl::IsUnavailable(sent) && tries < kMostExportTries && !is_stopping();
         ++tries) {
      pause(Backoff(config_.delay, 8 * config_.delay, tries));
      sent = collector.Post(body);
    }
    (sent.ok() ? exported_ : dropped_) += std::ssize(batch);
    if (std::exchange(was_up, sent.ok()) && !sent.ok())
      Log(Level::kWarning, "spans cannot be exported", {{"error", MessageOf(sent)}});
  }
}

}  // namespace threadmill::service
