// The spans of one attempt: its wait in the queue, and its run.
#pragma once

#include <optional>
#include <string>

#include "service/execution/route.h"

namespace threadmill::service {

class AttemptTrace {
 public:
  // Null if the task has no trace, and there is no tracer to start one.
  static std::unique_ptr<AttemptTrace> Begin(const Route& route, const Request& request,
                                             const std::string& task_id, int number,
                                             const ServiceClock& clock, Duration waited) {
    if (route.tracer == nullptr && !request.trace()) return nullptr;
    auto trace = std::make_unique<AttemptTrace>();
    const absl::Time now = clock.WallTime();
    const absl::Time due =
        now - absl::FromChrono(std::chrono::nanoseconds(std::max(waited, Duration())));
    const TraceContext parent = route.tracer != nullptr
                                    ? route.tracer->ParentFor(request.trace(), request.handler, due)
                                    : request.trace().value_or(TraceContext());
    trace->traceparent_ = parent.ToString();
    if (route.tracer == nullptr || !parent.is_sampled) return trace;
    Span span = {"queue",         parent.NewChild(), parent,  due,   now,
                 request.handler, route.config.pool, task_id, number};
    route.tracer->Record(span);
    span.kind = "attempt";
    span.context = parent.NewChild();
    span.start = now;
    trace->traceparent_ = span.context.ToString();
    trace->span_ = std::move(span);
    return trace;
  }

  void End(const Route& route, const ServiceClock& clock, std::optional<Failure> failure) {
    if (!span_) return;
    span_->end = clock.WallTime();
    span_->failure = std::move(failure);
    route.tracer->Record(*std::move(span_));
  }

  // For the handler.
  const std::string& traceparent() const { return traceparent_; }

 private:
  std::string traceparent_;
  std::optional<Span> span_;
};

}  // namespace threadmill::service
