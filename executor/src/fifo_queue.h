// The queue that is tuned for speed.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <list>

#include "absl/base/thread_annotations.h"
#include "chunk_list.h"
#include "record.h"
#include "spin.h"
#include "threadmill/duration.h"
#include "threadmill/internal/backoff_lock.h"
#include "threadmill/task.h"

namespace threadmill::internal {

// Tasks packed end to end in chunks, each as a `Record`.
//
// The pool's lock guards the tail, and every method but `TakeFromLane` needs it. The head has a
// lock of its own, which gives busy threads a *lane*: while it is open they take their next task
// without the pool's lock, and so never meet the submitters.
class FifoQueue {
 public:
  FifoQueue() = default;
  FifoQueue(const FifoQueue&) = delete;
  FifoQueue& operator=(const FifoQueue&) = delete;

  // Moves `task` in and returns its place.
  [[gnu::always_inline]] std::uint64_t Push(Task& task) ABSL_LOCKS_EXCLUDED(head_lock_) {
    if (tail_offset_ >= tail_limit_) [[unlikely]] {
      AppendChunk();
    }
    const std::size_t offset = tail_offset_;
    PrefetchForWriting(tail_memory_ + offset, kPrefetchDistance);
    tail_offset_ = offset + Record(tail_memory_ + offset).Put(task);
    pushed_.store(pushed_.load(std::memory_order_relaxed) + 1, std::memory_order_release);
    return tail_start_ + offset;
  }

  // These return an empty task if there is none.
  Task Pop() ABSL_LOCKS_EXCLUDED(head_lock_);
  Task PopIf(const std::function<bool(Task&)>& wanted) ABSL_LOCKS_EXCLUDED(head_lock_);
  Task Remove(std::uint64_t place) ABSL_LOCKS_EXCLUDED(head_lock_);

  // Calls `visit(place, task)` for each task, oldest first.
  void VisitTasks(const std::function<void(std::uint64_t, Task&)>& visit)
      ABSL_LOCKS_EXCLUDED(head_lock_);

  // The lane may shrink the queue at any moment, but nothing else changes it.
  struct Counts {
    std::int64_t size;
    std::int64_t taken_from_lane;
  };
  Counts counts() const {
    const std::int64_t gone = gone_.load(std::memory_order_acquire);
    return {pushed_.load(std::memory_order_relaxed) - gone, gone - gone_outside_lane_};
  }

  // `size < limit`, looking at the head's cache line only when an old reading will not do.
  bool Below(std::int64_t limit) {
    const std::int64_t pushed = pushed_.load(std::memory_order_relaxed);
    if (pushed - gone_as_last_seen_ < limit) return true;
    gone_as_last_seen_ = gone_.load(std::memory_order_acquire);
    return pushed - gone_as_last_seen_ < limit;
  }

  // Returns whether that was a change. Once the lane is closed, nothing more leaves through it.
  bool SetLaneOpen(bool open) ABSL_LOCKS_EXCLUDED(head_lock_) {
    if (open == lane_open_as_set_) return false;
    lane_open_as_set_ = open;
    const Locked lock(head_lock_);
    lane_open_ = open;
    return true;
  }

  // Fills the empty `task`. Returns false if the lane is closed or the queue is empty.
  bool TakeFromLane(Task& task) ABSL_LOCKS_EXCLUDED(head_lock_) {
    return TakeKnown(task) || (CatchUpWithTail() && TakeKnown(task));
  }

  // If the queue is empty, and holds much memory that by `now` it has not needed for a while, moves
  // that to `unwanted`. Returns when to ask again, should nothing be pushed meanwhile.
  Deadline Trim(Deadline now, std::list<Chunk>& unwanted) ABSL_LOCKS_EXCLUDED(head_lock_);

 private:
  // Far enough ahead for a line to arrive from another core, at the pace of the smallest tasks.
  static constexpr std::size_t kPrefetchDistance = 512;

  void CountGone() ABSL_EXCLUSIVE_LOCKS_REQUIRED(head_lock_) {
    gone_.store(gone_.load(std::memory_order_relaxed) + 1, std::memory_order_release);
  }

  bool HasKnownTask() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(head_lock_) {
    return gone_.load(std::memory_order_relaxed) < pushed_as_last_seen_;
  }

  void TakeFront(Task& task) ABSL_EXCLUSIVE_LOCKS_REQUIRED(head_lock_) {
    if (!Record(head_).holds_task()) [[unlikely]] {
      SkipToTask();
    }
    PrefetchForReading(head_, kPrefetchDistance);
    head_ += Record(head_).Take(task);
    CountGone();
  }

  [[gnu::always_inline]] bool TakeKnown(Task& task) ABSL_LOCKS_EXCLUDED(head_lock_) {
    const Locked lock(head_lock_);
    if (!lane_open_ || !HasKnownTask()) return false;
    TakeFront(task);
    return true;
  }

  void AppendChunk() ABSL_LOCKS_EXCLUDED(head_lock_);
  bool CatchUpWithTail() ABSL_LOCKS_EXCLUDED(head_lock_);
  void SkipToTask() ABSL_EXCLUSIVE_LOCKS_REQUIRED(head_lock_);
  void EraseIfHollow(const Chunk& chunk) ABSL_EXCLUSIVE_LOCKS_REQUIRED(head_lock_);

  // The tail, guarded by the pool's lock.
  std::byte* tail_memory_ = nullptr;
  std::size_t tail_offset_ = 0;
  std::size_t tail_limit_ = 0;    // From this offset on, a record and the end mark might not fit.
  std::uint64_t tail_start_ = 0;  // The place of the last chunk's first byte.
  std::atomic<std::int64_t> pushed_ = 0;
  std::int64_t pushed_before_last_chunk_ = 0;
  std::int64_t gone_as_last_seen_ = 0;
  std::int64_t gone_outside_lane_ = 0;
  Deadline trim_at_ = kNever;
  bool lane_open_as_set_ = false;

  // The head.
  alignas(kNoFalseSharing) BackoffLock head_lock_;
  bool lane_open_ ABSL_GUARDED_BY(head_lock_) = false;
  std::byte* head_ ABSL_GUARDED_BY(head_lock_) = nullptr;
  std::atomic<std::int64_t> gone_ = 0;  // Taken or removed. Written under `head_lock_`.
  std::int64_t pushed_as_last_seen_ ABSL_GUARDED_BY(head_lock_) = 0;
  Deadline next_look_at_tail_ ABSL_GUARDED_BY(head_lock_);
  ChunkList chunks_ ABSL_GUARDED_BY(head_lock_);
};

}  // namespace threadmill::internal
