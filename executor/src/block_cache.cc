#include "threadmill/internal/block_cache.h"

#include <array>
#include <utility>

#include "absl/base/config.h"

namespace threadmill::internal {
namespace {

constexpr std::size_t kSizeStep = 16;
constexpr std::size_t kSizeClasses = 24;
#ifdef ABSL_HAVE_ADDRESS_SANITIZER
constexpr std::size_t kMaxCachedBytes = 0;
#else
constexpr std::size_t kMaxCachedBytes = std::size_t{256} << 10;
#endif

struct FreeBlock {
  FreeBlock* next;
};

// These have no destructors, so a future that dies late in its thread's exit may still use them.
thread_local std::array<FreeBlock*, kSizeClasses> free_blocks = {};
thread_local std::size_t cache_room = 0;  // In bytes; 0 unless a `CacheOwner` is alive.

struct CacheOwner {
  CacheOwner() { cache_room = kMaxCachedBytes; }
  ~CacheOwner() {
    cache_room = 0;
    for (FreeBlock*& first : free_blocks) {
      while (first != nullptr) ::operator delete(std::exchange(first, first->next));
    }
  }
};

std::size_t SizeClass(std::size_t size) { return (size + kSizeStep - 1) / kSizeStep; }

}  // namespace

void* CachedBlock::operator new(std::size_t size) {
  const std::size_t size_class = SizeClass(size);
  if (size_class >= kSizeClasses || free_blocks[size_class] == nullptr) {
    // A thread that only frees never gets here, and so keeps nothing.
    thread_local const CacheOwner kOwner;
    return ::operator new(size_class * kSizeStep);
  }
  cache_room += size_class * kSizeStep;
  return std::exchange(free_blocks[size_class], free_blocks[size_class]->next);
}

void CachedBlock::operator delete(void* block, std::size_t size) {
  const std::size_t size_class = SizeClass(size);
  if (size_class >= kSizeClasses || size_class * kSizeStep > cache_room) {
    ::operator delete(block);
    return;
  }
  cache_room -= size_class * kSizeStep;
  free_blocks[size_class] = ::new (block) FreeBlock{free_blocks[size_class]};
}

}  // namespace threadmill::internal
