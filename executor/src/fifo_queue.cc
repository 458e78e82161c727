#include "fifo_queue.h"

#include <chrono>

#include "spin.h"

namespace threadmill::internal {
namespace {

// Each look at the tail takes a cache line from the submitter. A thread that keeps up with tiny
// tasks would look after every one and slow it severalfold, so looks are spaced by this much. It is
// also the most that the spacing can delay a task.
constexpr std::chrono::nanoseconds kLookInterval(3000);

}  // namespace

Task FifoQueue::Pop() {
  Task task;
  if (Below(1)) return task;
  const Locked lock(head_lock_);
  pushed_as_last_seen_ = pushed_.load(std::memory_order_relaxed);
  if (HasKnownTask()) {
    TakeFront(task);
    ++gone_outside_lane_;
  }
  return task;
}

Task FifoQueue::Remove(std::uint64_t place) {
  Task task;
  const Locked lock(head_lock_);
  Chunk* chunk = chunks_.Find(place / kChunkSize);
  if (chunk == nullptr) return task;
  std::byte* record = chunk->memory.get() + place % kChunkSize;
  const bool taken = chunk == &chunks_.front() && record < head_;
  if (taken || !HoldsTask(ReadHeader(record))) return task;

  // `HasKnownTask` is right only if everything gone is among the known.
  pushed_as_last_seen_ = pushed_.load(std::memory_order_relaxed);
  WriteHeader(record, Extract(record, task));
  ++gone_outside_lane_;
  --chunk->remaining;
  EraseIfHollow(*chunk);
  return task;
}

bool FifoQueue::SetLaneOpen(bool open) {
  if (open == lane_open_as_set_) return false;
  lane_open_as_set_ = open;
  const Locked lock(head_lock_);
  lane_open_ = open;
  return true;
}

void FifoQueue::AppendChunk() {
  const Locked lock(head_lock_);
  Chunk* full = chunks_.empty() ? nullptr : &chunks_.back();
  const Chunk& fresh = chunks_.Append();
  if (full == nullptr) {
    head_ = fresh.memory.get() + kFirstRecordOffset;
  } else {
    WriteHeader(tail_memory_ + tail_offset_, kEndOfChunk);
    const std::int64_t pushed = pushed_.load(std::memory_order_relaxed);
    full->remaining += pushed - std::exchange(pushed_before_last_chunk_, pushed);
    EraseIfHollow(*full);
  }
  tail_memory_ = fresh.memory.get();
  tail_offset_ = kFirstRecordOffset;
  tail_start_ = fresh.number * kChunkSize;
}

bool FifoQueue::CatchUpWithTail() {
  Deadline look_at;
  {
    const Locked lock(head_lock_);
    if (!lane_open_) return false;
    look_at = next_look_at_tail_;
  }
  if (SpinningHelps()) SpinUntil(look_at);
  const Deadline next_look = Clock::now() + kLookInterval;
  const Locked lock(head_lock_);
  next_look_at_tail_ = next_look;
  pushed_as_last_seen_ = pushed_.load(std::memory_order_acquire);
  return HasKnownTask();
}

// A known task lies ahead, so every header on the way has been published.
void FifoQueue::SkipToTask() {
  for (Header header = ReadHeader(head_); !HoldsTask(header); header = ReadHeader(head_)) {
    if (header == kEndOfChunk) {
      chunks_.Erase(chunks_.front());
      head_ = chunks_.front().memory.get() + kFirstRecordOffset;
    } else {
      head_ += header;
    }
  }
}

// Otherwise, submitting and cancelling behind a stuck head would take memory without end.
void FifoQueue::EraseIfHollow(const Chunk& chunk) {
  if (chunk.remaining == 0 && &chunk != &chunks_.front() && &chunk != &chunks_.back()) {
    chunks_.Erase(chunk);
  }
}

}  // namespace threadmill::internal
