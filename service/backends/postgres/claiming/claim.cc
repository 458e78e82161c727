#include "service/backends/postgres/claiming/claim.h"

#include <algorithm>
#include <utility>

#include "service/backends/postgres/transitions.h"

namespace threadmill::service::postgres {
namespace {

// The part of a lease in which an attempt may run. The rest is for stopping it. An HTTP backend
// works on whenever its call is given up, so nothing is gained by giving that up sooner.
Duration SafeSpan(Duration lease, const HandlerConfig& handler) {
  const Duration stopping =
      std::holds_alternative<HttpConfig>(handler.kind) ? Duration() : handler.kill_grace;
  return lease - lease / 6 - std::min<Duration>(stopping, lease / 3);
}

}  // namespace

Claim::Claim(TaskRow task, Terms terms, const Context& context)
    : task_(std::make_shared<TaskRow>(std::move(task))),
      terms_(std::move(terms)),
      first_attempt_number_(task_->attempt_number()),
      context_(context),
      due_(clock_.Now() -
           absl::ToChronoMicroseconds(*task_->snapshot.start_time - task_->due_time)),
      safe_span_(SafeSpan(context.config.lease, route().config)),
      attempt_(std::make_shared<AttemptRunner>(
          task_->key.ToId(),
          AttemptRunner::Subject{route(), task_->request, output_, clock_, context.instance,
                                 task_->snapshot.attempt_count})) {
  const OutputExtent& earlier = task_->snapshot.output;
  output_.Restore({std::move(task_->log), earlier.log_end}, earlier.history);
}

Claim::Started Claim::StartAttempt(const std::stop_token& shutdown, std::string_view worker) {
  const Deadline now = clock_.Now();
  {
    const Lock lock(mutex_);
    thread_name_ = worker.empty() ? Thread::CurrentName() : std::string(worker);
    started_at_ = now;
  }
  // What allowed the claim may have changed while it waited.
  if (terms_.is_ahead && (route().gate->is_limiting(now) || !route().handler->CanTakeWork())) {
    attempt_->Withhold();
  }
  const absl::Time start_time = *task_->snapshot.start_time;
  if (terms_.is_resumed)
    attempt_->Resume(absl::ToChronoNanoseconds(AsTime(now + terms_.clock_offset) - start_time));
  if (task_->is_cancelling) Stop(StopCause::kCancelled);
  GuardLease();
  on_shutdown_.emplace(shutdown, [this] { Stop(StopCause::kShutdown); });
  return {*attempt_, due_, start_time, /*is_stored=*/true};
}

void Claim::OnDone() {
  on_shutdown_.reset();
  {
    const Lock lock(mutex_);
    if (started_at_) run_time_ = clock_.Now() - *started_at_;
  }
  terms_.on_over(shared_from_this());
}

void Claim::WhenStored(std::function<void()> then) {
  if (const Lock lock(mutex_); !is_stored_) on_stored_.swap(then);
  if (then) then();
}

void Claim::OnStored() {
  std::function<void()> then;
  {
    const Lock lock(mutex_);
    is_stored_ = true;
    on_stored_.swap(then);
  }
  if (then) then();
}

AttemptOutcome Claim::Conclude() {
  const AttemptHistory earlier = output_.extent().history;
  AttemptOutcome outcome = attempt_->Conclude(/*outlives_pool=*/true);
  TaskHandle::Snapshot& snapshot = task_->snapshot;
  std::string().swap(task_->request.payload);
  task_->output = output_.Take();
  task_->log = output_.ReadLog().bytes;
  snapshot.output = output_.extent();
  snapshot.thread_name = thread_name();
  // The lease may yet be renewed for the other tasks that have it, so this one cannot wait for its
  // end.
  if (outcome.stopped_by == StopCause::kLeaseLost) {
    snapshot.output.history = earlier;
    outcome.retry_delay =
        LoseLease(*task_, context_.instance, AsTime(clock_.Now() + terms_.clock_offset),
                  context_.config.lease, &route().config);
    return outcome;
  }
  snapshot.state = outcome.state;
  task_->fork = outcome.fork;
  if (!outcome.counts) --snapshot.attempt_count;
  if (outcome.state != TaskState::kQueued) snapshot.failure = outcome.failure;
  const Lock lock(mutex_);
  if (outcome.state == TaskState::kQueued && !snapshot.output.history) {
    snapshot.start_time.reset();
  } else if (terms_.is_ahead && started_at_) {
    snapshot.start_time =
        std::max(*snapshot.start_time, AsTime(*started_at_ + terms_.clock_offset));
  }
  return outcome;
}

std::string Claim::thread_name() const {
  const Lock lock(mutex_);
  return thread_name_;
}

std::optional<Duration> Claim::run_time() const {
  const Lock lock(mutex_);
  return run_time_;
}

void Claim::GuardLease() {
  if (lapsed()) return Stop(StopCause::kLeaseLost);
  const Lock lock(mutex_);
  lease_timer_ = clock_.Schedule(stop_by(), [weak = weak_from_this()] {
    if (const std::shared_ptr<Claim> claim = weak.lock()) claim->GuardLease();
  });
}

}  // namespace threadmill::service::postgres
