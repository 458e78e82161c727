// The remote workers of one app, which are the slots of its pool.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "service/base/background_loop.h"
#include "service/model/events.h"
#include "service/remote/remote_worker.h"

namespace threadmill::service {

// One thread serves all its workers, since starting a stored attempt waits for a commit. The
// attempts that start in one step share that commit. Thread-safe, and no public method blocks.
class RemoteApp final : public BackgroundLoop {
 public:
  // Those that are not connected but have attempts count too.
  static constexpr std::size_t kMostWorkers = 10'000;

  struct Arrival {
    std::shared_ptr<WorkerLink> link;
    v1::Hello hello;  // `CheckHello` has passed it.
    // Reads and checks its declaration, on the app's thread.
    std::function<absl::StatusOr<std::shared_ptr<const Declaration>>(const std::string&)> declare;
    Duration most_age = {};  // Of the connection, in a shared pool. 0 is no limit.
  };

  RemoteApp(std::string name, ServiceClock& clock, EventBus& events)
      : name_(std::move(name)), events_(events), context_{clock} {}

  // For its pool. The executor must have been made with `slots`.
  const std::shared_ptr<RemoteSlots>& slots() const { return slots_; }
  void SetExecutor(ThreadPoolExecutor& executor) { executor_ = &executor; }
  absl::Status Start(std::unique_ptr<AttemptStore> store);
  void Configure(const PoolConfig& config);
  void SetLease(Duration lease);
  std::shared_ptr<Handler> MakeHandler(const std::string& name, const RemoteConfig& config) const {
    return std::make_shared<RemoteHandler>(name, config, served_);
  }
  // For an attempt of an earlier server process. The worker has a lease in which to come back.
  void Resume(const std::string& worker, Task entry);
  // From now on it leaves stored attempts to their workers, for the next server.
  void BeginExit();
  // Once the pool has no more tasks. It closes every connection, and calls `then` as its last act.
  void Close(std::function<void()> then);

  // For the owner of a link. `worker` is `WorkerNameOf` its hello.
  void Connect(Arrival arrival);
  void OnMessage(const std::string& worker, std::shared_ptr<WorkerLink> link,
                 v1::WorkRequest message);
  void OnSent(const std::string& worker, std::shared_ptr<WorkerLink> link);
  // With OK, the worker has half-closed. INVALID_ARGUMENT completes "the worker ...", and drops it.
  void OnClosed(const std::string& worker, std::shared_ptr<WorkerLink> link, absl::Status status);

  // By handler, about how many more tasks would find room.
  std::map<std::string, std::int64_t> CountRoom(
      const std::map<std::string, std::shared_ptr<const Route>>& routes) const;
  // Puts the workers in the place of the executor's threads.
  void CountAsThreads(PoolStats& stats) const;
  // Those that are connected, oldest first.
  std::vector<WorkerFigures> List() const ABSL_LOCKS_EXCLUDED(mutex_);
  std::int64_t lost_count() const { return lost_; }
  std::int64_t dropped_count() const { return dropped_; }

 private:
  using WorkerRef = std::shared_ptr<RemoteWorker>;

  // remote_app.cc: what happens to workers.
  // Returns false once it has closed.
  bool Post(Task work) ABSL_LOCKS_EXCLUDED(mutex_);
  // The same, for work that is dropped if the worker has left that link.
  void PostFor(const std::string& worker, std::shared_ptr<WorkerLink> link,
               std::function<void(RemoteWorker&)> work);
  RemoteWorker& WorkerNamed(const std::string& name);
  absl::Status Admit(Arrival& arrival);
  void Drop(RemoteWorker& worker, const absl::Status& fault);
  void CheckLease(RemoteWorker& worker);
  void TakeOverAgain(RemoteWorker& worker);

  // remote_app_step.cc: what follows from that.
  Deadline Step() override ABSL_LOCKS_EXCLUDED(mutex_);
  void AdvanceChanged();
  void ChooseWorkers();
  // Offers the changed workers' room to the executor, and takes what that has given them.
  void ExchangeSlots();
  void RecordHolders();
  void CompleteEnded();
  void FinishStep() ABSL_LOCKS_EXCLUDED(mutex_);

  const std::string name_;
  EventBus& events_;
  const std::shared_ptr<RemoteSlots> slots_ = std::make_shared<RemoteSlots>();
  const std::shared_ptr<ServedFunctions> served_ = std::make_shared<ServedFunctions>();
  ThreadPoolExecutor* executor_ = nullptr;
  std::atomic<int> connected_ = 0;  // Up to `max_size`.
  std::atomic<int> most_connected_ = 0;
  std::atomic<std::int64_t> lost_ = 0;
  std::atomic<std::int64_t> dropped_ = 0;
  std::atomic<bool> is_exiting_ = false;

  // For its thread.
  std::unique_ptr<AttemptStore> store_;
  WorkloadContext context_;
  int max_size_ = kNoMaxSize;
  std::map<std::string, WorkerRef> workers_;  // By name.
  std::set<RemoteWorker*> changed_;           // In this step.
  bool must_choose_workers_ = false;
  Deadline next_advance_ = kNever;  // No worker's is earlier.
  Deadline last_step_;              // In real time.
  std::function<void()> on_closed_;

  // Under the executor's lock: the workers whose offers have news.
  std::vector<RemoteWorker*> filled_;

  mutable Mutex mutex_;
  std::vector<Task> posted_ ABSL_GUARDED_BY(mutex_);
  bool is_closed_ ABSL_GUARDED_BY(mutex_) = false;
  std::map<std::string, WorkerFigures> figures_ ABSL_GUARDED_BY(mutex_);  // By name.
};

}  // namespace threadmill::service
