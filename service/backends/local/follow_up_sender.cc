#include "service/backends/local/follow_up_sender.h"

#include <chrono>
#include <utility>

#include "service/base/backoff.h"
#include "service/execution/task_log.h"

namespace threadmill::service {

struct FollowUpSender::Pending {
  void Lose(const absl::Status& cause) const {
    ++source->counters->follow_ups().lost;
    LogLostFollowUp(ended_id, request, cause);
  }

  std::string ended_id;
  std::shared_ptr<Pool> own;  // It owns the sender.
  std::shared_ptr<const Route> source;
  Promise promise;
  Request request;
  Budget::Charge charge = {};
  TaskRef submitted = {};
  int refusals = 0;
};

std::unique_ptr<FollowUpSender::Promise> FollowUpSender::Prepare(const Route& route, Pool& own) {
  if (!route.follow_up) return nullptr;
  auto promise = std::make_unique<Promise>();
  const std::shared_ptr<Pool> target = route.follow_up_pool.lock();
  if (!target) return promise;
  const bool is_durable = target->config()->durable;
  absl::StatusOr<Reservation> reservation = (is_durable ? own : *target).executor().Reserve();
  if (reservation.ok() || is_durable)
    *promise = {target, std::move(reservation).value_or(Reservation())};
  return promise;
}

void FollowUpSender::Send(const TaskHandle& ended, std::shared_ptr<Pool> own,
                          std::shared_ptr<const Route> route, Promise promise) {
  if (!route->config.on_end.states.contains(ended.state())) return;
  Request request = FollowUpOf(ended, *route, context_);
  Budget::Charge charge = context_.budget.Hold(request.size());
  const auto pending = std::make_shared<Pending>(Pending{
      ended.id(), std::move(own), std::move(route), std::move(promise), std::move(request)});
  const std::shared_ptr<const Route>& next = pending->source->follow_up;
  const std::shared_ptr<Pool>& target = pending->promise.target;
  if (!target) return pending->Lose(PoolShutDown(next->config.pool));
  if (!target->config()->durable) {
    const absl::Status made = target
                                  ->SubmitReserved(pending->request, next, std::move(charge),
                                                   std::move(pending->promise.reservation))
                                  .status();
    if (!made.ok()) return pending->Lose(made);
    ++pending->source->counters->follow_ups().submitted;
    return;
  }
  pending->charge = std::move(charge);
  pending->request.request_id = "on_end:" + pending->ended_id;  // So that it is safe to repeat.
  {
    const Lock lock(mutex_);
    if (has_given_up_) return pending->Lose(PoolShutDown(ended.pool_name()));
    pending_.insert(pending);
  }
  Submit(pending);
}

void FollowUpSender::Submit(const std::shared_ptr<Pending>& pending) {
  const TaskRef task = pending->submitted = *pending->promise.target->SubmitReserved(
      pending->request, pending->source->follow_up, {}, {});
  const auto answer = [this, weak = std::weak_ptr(pending)] {
    if (const std::shared_ptr<Pending> found = weak.lock())
      OnAnswer(found, found->submitted->refusal());
  };
  if (!task->Watch(TaskHandle::Until::kAdmitted, answer)) answer();
}

void FollowUpSender::OnAnswer(const std::shared_ptr<Pending>& pending,
                              const absl::Status& refusal) {
  HandlerCounters::FollowUps& counters = pending->source->counters->follow_ups();
  const Lock lock(mutex_);
  if (!pending_.contains(pending)) return;
  if (refusal.ok()) {
    ++counters.submitted;
    pending_.erase(pending);
    return;
  }
  ++counters.deferred;
  const Duration delay = Backoff(std::chrono::milliseconds(50), std::chrono::seconds(5),
                                 std::min(++pending->refusals, 64));
  context_.clock.Schedule(context_.clock.After(delay), [this, weak = std::weak_ptr(pending)] {
    if (const std::shared_ptr<Pending> found = weak.lock()) Submit(found);
  });
}

void FollowUpSender::GiveUp() {
  std::set<std::shared_ptr<Pending>> lost;
  {
    const Lock lock(mutex_);
    has_given_up_ = true;
    lost.swap(pending_);
  }
  for (const std::shared_ptr<Pending>& pending : lost)
    pending->Lose(PoolShutDown(pending->source->config.pool));
}

}  // namespace threadmill::service
