// One attempt at a stored task, by the replica that holds its lease.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <memory>
#include <stop_token>
#include <string>
#include <utility>

#include "service/backends/postgres/context.h"
#include "service/backends/postgres/store/task_row.h"
#include "service/execution/attempt_runner.h"
#include "service/execution/dispatcher.h"

namespace threadmill::service::postgres {

// Thread-safe.
class Claim final : public PendingAttempt, public std::enable_shared_from_this<Claim> {
 public:
  // What the statement that claimed a task gives.
  struct Terms {
    TaskRow task;  // With its whole request, and the log of earlier attempts.
    std::int64_t fence = 0;
    Duration waited = {};  // Since it fell due.
    std::int64_t rank = 0;
    bool is_ahead = false;  // It was claimed before a thread was free.
  };

  using OnOver = std::function<void(std::shared_ptr<Claim>)>;

  // `asked` is when that statement was sent. `on_over` is called once it has run, or never will.
  Claim(Terms terms, std::shared_ptr<const Route> route, const Context& context, Deadline asked,
        OnOver on_over)
      : task_(std::move(terms.task)),
        fence_(terms.fence),
        rank_(terms.rank),
        is_ahead_(terms.is_ahead),
        route_(std::move(route)),
        clock_(context.clock),
        due_(clock_.Now() - terms.waited),
        safe_span_(SafeSpan(context.config.lease, route_->config)),
        on_over_(std::move(on_over)),
        stop_by_(After(safe_span_, asked)),
        attempt_(std::make_shared<AttemptRunner>(
            task_.key.ToId(),
            AttemptRunner::Subject{*route_, task_.request, output_, clock_, context.instance,
                                   task_.snapshot.attempt_count})) {
    output_.Restore({task_.log, task_.snapshot.output.log_end}, task_.snapshot.output.history);
  }
  Claim(const Claim&) = delete;
  Claim& operator=(const Claim&) = delete;
  ~Claim() override { clock_.Cancel(lease_timer_); }

  Started StartAttempt(const std::stop_token& shutdown) override ABSL_LOCKS_EXCLUDED(mutex_) {
    {
      const Lock lock(mutex_);
      thread_name_ = Thread::CurrentName();
    }
    // What allowed the claim may have changed while it waited.
    if (is_ahead_ && (route_->gate->is_limiting(clock_.Now()) || !route_->handler->CanTakeWork())) {
      attempt_->Withhold();
    }
    GuardLease();
    on_shutdown_.emplace(shutdown, [this] { Stop(StopCause::kShutdown); });
    return {*attempt_, due_};
  }
  void OnDone() override {
    on_shutdown_.reset();
    on_over_(shared_from_this());
  }
  void OnDropped(const absl::Status& /*reason*/) override { OnDone(); }

  void Stop(StopCause cause) { attempt_->Stop(cause); }
  // Once it has run, or is sure not to.
  AttemptOutcome Conclude() { return attempt_->Conclude(); }

  // The database has renewed the lease, by a statement that was sent at `asked`.
  void Renew(Deadline asked) { stop_by_ = After(safe_span_, asked); }
  // Whether the lease is too near its end to go on. It is measured from before the database began
  // it, so no clocks need agree.
  bool lapsed() const { return clock_.Now() >= stop_by_.load(); }

  const TaskRow& task() const { return task_; }
  std::int64_t number() const { return task_.key.number; }
  std::int64_t fence() const { return fence_; }
  std::int64_t rank() const { return rank_; }
  const Route& route() const { return *route_; }
  TaskOutput& output() { return output_; }
  // Empty until it starts.
  std::string thread_name() const ABSL_LOCKS_EXCLUDED(mutex_) {
    const Lock lock(mutex_);
    return thread_name_;
  }

 private:
  // The part of a lease in which an attempt may run. The rest is for stopping it. An HTTP backend
  // works on whenever its call is given up, so nothing is gained by giving that up sooner.
  static Duration SafeSpan(Duration lease, const HandlerConfig& handler) {
    const Duration stopping =
        std::holds_alternative<HttpConfig>(handler.kind) ? Duration() : handler.kill_grace;
    return lease - lease / 6 - std::min<Duration>(stopping, lease / 3);
  }

  // On a timer, since the thread that renews may be the one that is stuck.
  void GuardLease() ABSL_LOCKS_EXCLUDED(mutex_) {
    if (lapsed()) return Stop(StopCause::kLeaseLost);
    const Lock lock(mutex_);
    lease_timer_ = clock_.Schedule(stop_by_, [weak = weak_from_this()] {
      if (const std::shared_ptr<Claim> claim = weak.lock()) claim->GuardLease();
    });
  }

  const TaskRow task_;
  const std::int64_t fence_;
  const std::int64_t rank_;
  const bool is_ahead_;
  const std::shared_ptr<const Route> route_;
  ServiceClock& clock_;
  const Deadline due_;
  const Duration safe_span_;
  const OnOver on_over_;
  std::atomic<Deadline> stop_by_;
  TaskOutput output_;
  const std::shared_ptr<AttemptRunner> attempt_;
  std::optional<std::stop_callback<std::function<void()>>> on_shutdown_;

  mutable Mutex mutex_;
  std::string thread_name_ ABSL_GUARDED_BY(mutex_);
  ServiceClock::TimerId lease_timer_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace threadmill::service::postgres
