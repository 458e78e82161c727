#include "threadmill/internal/block_cache.h"

#include <pthread.h>

#include <array>
#include <memory>
#include <utility>

#include "absl/base/config.h"
#include "absl/base/thread_annotations.h"
#include "threadmill/internal/backoff_lock.h"

namespace threadmill::internal {
namespace {

constexpr std::size_t kSizeStep = 16;
#ifdef ABSL_HAVE_ADDRESS_SANITIZER
constexpr std::size_t kLargestCachedSize = 0;
#else
constexpr std::size_t kLargestCachedSize = 320;
#endif
constexpr std::size_t kSizeClasses = kLargestCachedSize / kSizeStep + 1;
// A future is often made on one thread and freed on another. Blocks go back in batches, so that a
// lock is taken once for so many.
constexpr int kBatchSize = 64;
constexpr std::size_t kSharedBatches = 32;

struct FreeBlock {
  FreeBlock* next;
};

void FreeAll(FreeBlock* first) {
  while (first != nullptr) ::operator delete(std::exchange(first, first->next));
}

// Full batches, for any thread.
class SharedBatches {
 public:
  FreeBlock* Take() {
    const Locked lock(lock_);
    return count_ == 0 ? nullptr : batches_[--count_];
  }

  void Give(FreeBlock* batch) {
    {
      const Locked lock(lock_);
      if (count_ < kSharedBatches) batches_[count_++] = std::exchange(batch, nullptr);
    }
    FreeAll(batch);
  }

 private:
  BackoffLock lock_;
  std::array<FreeBlock*, kSharedBatches> batches_ ABSL_GUARDED_BY(lock_) = {};
  std::size_t count_ ABSL_GUARDED_BY(lock_) = 0;
};

// One thread's blocks of one size.
struct OwnBlocks {
  FreeBlock* first = nullptr;
  // How many more fit in that batch. It is 0 before the first is freed, and once the thread ends.
  int room = 0;
  FreeBlock* full_batch = nullptr;
};

// These have no destructors, so a future that dies as its thread or process ends may use them.
std::array<SharedBatches, kSizeClasses> shared_batches;
thread_local std::array<OwnBlocks, kSizeClasses> own_blocks;
thread_local bool has_thread_ended = false;

// A fork may copy a lock that is held, so the child starts with no shared batches.
[[maybe_unused]] const int kForgetsBatchesAtFork = pthread_atfork(nullptr, nullptr, [] {
  for (SharedBatches& batches : shared_batches) std::construct_at(&batches);
});

struct FreeAtThreadExit {
  ~FreeAtThreadExit() {
    has_thread_ended = true;
    for (OwnBlocks& own : own_blocks) {
      FreeAll(own.first);
      FreeAll(own.full_batch);
      own = {};
    }
  }
};

bool MayKeepBlocks() {
  if (has_thread_ended) return false;
  thread_local const FreeAtThreadExit kAtExit;
  return true;
}

[[gnu::noinline]] bool Refill(OwnBlocks& own, SharedBatches& shared) {
  if (!MayKeepBlocks()) return false;
  own.first = own.full_batch != nullptr ? std::exchange(own.full_batch, nullptr) : shared.Take();
  own.room = own.first != nullptr ? 0 : kBatchSize;
  return own.first != nullptr;
}

[[gnu::noinline]] bool MakeRoom(OwnBlocks& own, SharedBatches& shared) {
  if (!MayKeepBlocks()) return false;
  if (own.full_batch != nullptr) shared.Give(own.full_batch);
  own = {.room = kBatchSize, .full_batch = own.first};
  return true;
}

std::size_t SizeClass(std::size_t size) { return (size + kSizeStep - 1) / kSizeStep; }

}  // namespace

void* CachedBlock::operator new(std::size_t size) {
  if (size > kLargestCachedSize) return ::operator new(size);
  OwnBlocks& own = own_blocks[SizeClass(size)];
  if (own.first == nullptr && !Refill(own, shared_batches[SizeClass(size)])) {
    return ::operator new(SizeClass(size) * kSizeStep);
  }
  ++own.room;
  FreeBlock* const block = std::exchange(own.first, own.first->next);
  __builtin_prefetch(own.first, /*rw=*/1);  // It may be in the cache of the CPU that freed it.
  return block;
}

void CachedBlock::operator delete(void* block, std::size_t size) {
  if (size <= kLargestCachedSize) {
    OwnBlocks& own = own_blocks[SizeClass(size)];
    if (own.room > 0 || MakeRoom(own, shared_batches[SizeClass(size)])) {
      --own.room;
      own.first = ::new (block) FreeBlock{own.first};
      return;
    }
  }
  ::operator delete(block);
}

}  // namespace threadmill::internal
