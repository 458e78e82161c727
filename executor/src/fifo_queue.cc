#include "fifo_queue.h"

#include <chrono>

namespace threadmill::internal {
namespace {

// Each look at the tail takes a cache line from the submitter. A thread that keeps up with tiny
// tasks would look after every one and slow it severalfold, so looks are spaced by this much. It is
// also the most that the spacing can delay a task.
constexpr std::chrono::nanoseconds kLookInterval(3000);

// From this many tasks on, new chunks are huge. Sooner would spend 2 MiB on a modest queue; later,
// more time on small pages.
constexpr std::int64_t kHugeBacklog = 32'768;
// An idle queue keeps this much, which holds the default capacity of the largest tasks.
constexpr std::size_t kIdleBytes = 4 * Chunk::kSmall;
// How long it keeps more. Mapping all the spares anew takes a tenth of this, which is thus the most
// that bursts can lose to trimming.
constexpr std::chrono::milliseconds kTrimDelay(50);

// A place is the chunk's number times this, plus the offset in it.
constexpr std::uint64_t kPlacesPerChunk = Chunk::kHuge;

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

Task FifoQueue::PopIf(const std::function<bool(Task&)>& wanted) {
  Task task;
  const Locked lock(head_lock_);
  pushed_as_last_seen_ = pushed_.load(std::memory_order_relaxed);
  if (!HasKnownTask()) return task;
  if (!Record(head_).holds_task()) SkipToTask();
  const std::size_t size = Record(head_).Take(task);
  if (wanted(task)) {
    head_ += size;
    CountGone();
    ++gone_outside_lane_;
  } else {
    Record(head_).Put(task);
  }
  return task;
}

Task FifoQueue::Remove(std::uint64_t place) {
  Task task;
  const Locked lock(head_lock_);
  Chunk* chunk = chunks_.Find(place / kPlacesPerChunk);
  if (chunk == nullptr) return task;
  std::byte* start = chunk->begin() + place % kPlacesPerChunk;
  const bool taken = chunk == &chunks_.front() && start < head_;
  if (taken || !Record(start).holds_task()) return task;

  // `HasKnownTask` is right only if everything gone is among the known.
  pushed_as_last_seen_ = pushed_.load(std::memory_order_relaxed);
  Record(start).Remove(task);
  CountGone();
  ++gone_outside_lane_;
  --chunk->remaining;
  EraseIfHollow(*chunk);
  return task;
}

void FifoQueue::VisitTasks(const std::function<void(std::uint64_t, Task&)>& visit) {
  const Locked lock(head_lock_);
  auto chunk = chunks_.begin();
  std::byte* next = head_;
  for (std::int64_t left = counts().size; left > 0;) {
    const Record record(next);
    if (record.ends_chunk()) {
      next = (++chunk)->begin();
    } else if (record.holds_task()) {
      Task task;
      const std::size_t size = record.Take(task);
      visit(chunk->number * kPlacesPerChunk + (next - chunk->begin()), task);
      record.Put(task);
      next += size;
      --left;
    } else {
      next += record.gap_size();
    }
  }
}

Deadline FifoQueue::Trim(Deadline now, std::list<Chunk>& unwanted) {
  if (trim_at_ == kNever || !Below(1)) return kNever;
  if (now < trim_at_) return trim_at_;
  trim_at_ = kNever;
  tail_limit_ = 0;
  const Locked lock(head_lock_);
  unwanted = chunks_.Release();
  return kNever;
}

void FifoQueue::AppendChunk() {
  const Locked lock(head_lock_);
  Chunk* full = chunks_.empty() ? nullptr : &chunks_.back();
  const Chunk& fresh = chunks_.Append(Below(kHugeBacklog) ? Chunk::kSmall : Chunk::kHuge);
  const std::int64_t pushed = pushed_.load(std::memory_order_relaxed);
  if (full == nullptr) {
    head_ = fresh.begin();
  } else {
    Record(tail_memory_ + tail_offset_).MarkEndOfChunk();
    full->remaining += pushed - pushed_before_last_chunk_;
    EraseIfHollow(*full);
  }
  pushed_before_last_chunk_ = pushed;
  tail_memory_ = fresh.begin();
  tail_offset_ = 0;
  tail_limit_ = fresh.size() - Record::kMaxSize;
  tail_start_ = fresh.number * kPlacesPerChunk;
  trim_at_ = chunks_.bytes() > kIdleBytes ? After(kTrimDelay) : kNever;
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
  for (Record record(head_); !record.holds_task(); record = Record(head_)) {
    if (record.ends_chunk()) {
      chunks_.Erase(chunks_.front());
      head_ = chunks_.front().begin();
    } else {
      head_ += record.gap_size();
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
