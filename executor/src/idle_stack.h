// Which idle threads are asleep, and whether one must be woken.
#pragma once

#include <algorithm>
#include <deque>

#include "worker.h"

namespace threadmill::internal {

// Threads with nothing to do, most recently idle on top. Waking from the top keeps a few threads
// warm and lets the rest reach their keep-alive. Not thread-safe.
//
// Threads are woken one at a time: while one is searching no other is claimed, and one that finds a
// task claims the next if more are queued. A burst thus costs its submitter one system call.
class IdleStack {
 public:
  // Records what `worker` does next.
  void Move(Worker& worker, Worker::Activity next) {
    using enum Worker::Activity;
    if (worker.activity == kSearching) --searching_;
    if (worker.activity == kInCallback) --in_callbacks_;
    if (worker.activity == kParked) Erase(worker);
    worker.activity = next;
    if (next == kSearching) ++searching_;
    if (next == kInCallback) ++in_callbacks_;
    if (next == kParked) Push(worker);
  }

  // Whether queued tasks would go unnoticed, though a thread could be woken for them.
  bool NeedsSearcher() const { return searching_ == 0 && !parked_.empty(); }
  bool has_parked() const { return !parked_.empty(); }
  int in_callbacks() const { return in_callbacks_; }

  // Makes the top thread a searcher. The caller must set its `wake`, and until then it stays put.
  Worker& Claim() {
    Worker& top = *parked_.back();
    Move(top, Worker::Activity::kSearching);
    return top;
  }

 private:
  [[gnu::noinline]] void Push(Worker& worker) {
    // Only the top thread, which is the next to be woken, has a reason to spin.
    if (!parked_.empty()) parked_.back()->wake.StopSpinning();
    worker.wake.Reset();
    parked_.push_back(&worker);
  }

  // Threads are claimed from the top, and time out from the bottom.
  [[gnu::noinline]] void Erase(const Worker& worker) {
    if (parked_.back() == &worker) {
      parked_.pop_back();
    } else {
      parked_.erase(std::find(parked_.begin(), parked_.end(), &worker));
    }
  }

  int searching_ = 0;
  int in_callbacks_ = 0;
  std::deque<Worker*> parked_;
};

}  // namespace threadmill::internal
