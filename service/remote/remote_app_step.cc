// One step of a remote app's thread.
#include <algorithm>
#include <utility>

#include "service/model/refusal.h"
#include "service/remote/remote_app.h"

namespace threadmill::service {

Deadline RemoteApp::Step() {
  std::vector<Task> posted;
  {
    const Lock lock(mutex_);
    posted.swap(posted_);
  }
  for (Task& work : posted) work();
  // If this thread or the whole process has stood still, the silence is not the workers'.
  const Deadline last_step = std::exchange(last_step_, Clock::now());
  if (last_step_ - last_step > context_.lease / 2 || store_->is_starting()) {
    for (const auto& [name, worker] : workers_) worker->RenewLease();
  }

  AdvanceChanged();
  // The first exchange offers the slots that were freed, and the second takes what filled them.
  for (int round = 0; round < 2; ++round) {
    ExchangeSlots();
    CompleteEnded();
  }
  RecordHolders();
  FinishStep();
  if (workers_.empty()) return kNever;
  return std::min(context_.clock.BlockUntil(next_advance_), After(context_.lease / 6));
}

void RemoteApp::AdvanceChanged() {
  const Deadline now = context_.clock.Now();
  const bool begins_exit = is_exiting_ && !context_.is_exiting();
  if (begins_exit) context_.leave_at = After(PrefetchLimit::kLongestWait, now);
  if (begins_exit || on_closed_ || now >= next_advance_) {
    next_advance_ = kNever;
    for (const auto& [name, worker] : workers_) {
      if (begins_exit || on_closed_ || now >= worker->next_advance) {
        changed_.insert(worker.get());
      } else {
        next_advance_ = std::min(next_advance_, worker->next_advance);
      }
    }
  }
  for (RemoteWorker* worker : changed_) {
    worker->Advance();
    CheckLease(*worker);
    if (on_closed_)
      worker->Disconnect(Refuse(Reason::kPoolShutDown, "the app's pool is shut down"));
    must_choose_workers_ |= worker->state() != worker->chosen_in;
  }
  if (std::exchange(must_choose_workers_, false)) ChooseWorkers();
  for (RemoteWorker* worker : changed_) TakeOverAgain(*worker);
}

// Those that connected first are within `max_size`.
void RemoteApp::ChooseWorkers() {
  std::vector<RemoteWorker*> by_age;
  by_age.reserve(workers_.size());
  for (const auto& [name, worker] : workers_) by_age.push_back(worker.get());
  if (std::ssize(by_age) > max_size_) std::ranges::sort(by_age, {}, &RemoteWorker::connected_at);
  int connected = 0;
  int chosen = 0;
  std::set<const Declaration*> declarations;
  for (RemoteWorker* worker : by_age) {
    worker->chosen_in = worker->state();
    if (worker->link() != nullptr) ++connected;
    const bool takes_tasks =
        worker->chosen_in == RemoteWorker::State::kReady && chosen++ < max_size_;
    if (std::exchange(worker->takes_tasks, takes_tasks) != takes_tasks) changed_.insert(worker);
    if (takes_tasks) declarations.insert(worker->declaration().get());
  }
  connected_ = std::min(connected, max_size_);
  most_connected_ = std::max<int>(most_connected_, connected_);

  ServedFunctions::Names names;
  for (const Declaration* declaration : declarations) {
    for (const auto& [name, function] : declaration->functions) names.insert(name);
  }
  if (served_->Set(std::move(names))) events_.Publish(Event::kWorkersChanged);
}

void RemoteApp::ExchangeSlots() {
  std::vector<std::pair<RemoteWorker*, std::vector<Task>>> taken;
  executor_->UpdateQueue([&] {
    changed_.insert(filled_.begin(), filled_.end());
    filled_.clear();
    for (RemoteWorker* worker : changed_) {
      RemoteSlots::Offer& offer = worker->offer;
      const bool is_wanted = std::exchange(offer.is_batch_in_the_way, false);
      const WorkerRoom room = worker->workload().PlanRoom(is_wanted || !worker->takes_tasks);
      offer.functions = worker->declaration();
      slots_->Set(offer, worker->takes_tasks ? room : WorkerRoom());
      if (!offer.filled.empty()) taken.emplace_back(worker, std::exchange(offer.filled, {}));
    }
  });
  for (auto& [worker, entries] : taken) {
    for (Task& entry : entries)
      worker->workload().Take(std::move(entry), worker->declaration().get());
  }
}

void RemoteApp::RecordHolders() {
  std::vector<AttemptStore::Holding> holdings;
  for (RemoteWorker* worker : changed_)
    worker->workload().ListUnrecorded(worker->connection_number(), holdings);
  if (holdings.empty()) return;
  const std::vector<bool> recorded = store_->RecordHolders(holdings);
  auto next = recorded.begin();
  for (RemoteWorker* worker : changed_) worker->workload().OnRecorded(next);
}

void RemoteApp::CompleteEnded() {
  for (WorkloadContext::Ended& ended : std::exchange(context_.ended, {}))
    ended.slot.Complete(std::move(ended.on_stored));
}

void RemoteApp::FinishStep() {
  bool has_room = false;
  for (RemoteWorker* worker : std::exchange(changed_, {})) {
    worker->Flush();
    worker->next_advance = std::min(worker->Advance(), worker->next_take_over);
    // Its room or its messages have changed since they were dealt with.
    if (!context_.ended.empty() || worker->state() != worker->chosen_in) worker->next_advance = {};
    next_advance_ = std::min(next_advance_, worker->next_advance);
    has_room |= worker->takes_tasks;
    const Lock lock(mutex_);
    if (worker->link() != nullptr) {
      figures_[worker->name()] = worker->figures();
      continue;
    }
    figures_.erase(worker->name());
    if (worker->chosen_in == RemoteWorker::State::kAbsent && !worker->workload().has_attempts())
      workers_.erase(workers_.find(worker->name()));
  }
  CompleteEnded();
  if (has_room) store_->OnSlotsFreed();
  if (!on_closed_) return;

  std::vector<Task> late;
  {
    const Lock lock(mutex_);
    late.swap(posted_);
    is_closed_ = late.empty();
  }
  for (Task& work : late) work();
  if (!late.empty()) return Wake();
  Stop();
  on_closed_();
}

}  // namespace threadmill::service
