#include "chunk_list.h"

#include <sys/mman.h>

#include <cstdlib>
#include <memory>
#include <new>
#include <utility>

namespace threadmill::internal {
namespace {

[[noreturn]] void FailToAllocate() {
#ifdef __cpp_exceptions
  throw std::bad_alloc();
#else
  std::abort();
#endif
}

std::span<std::byte> Map(std::size_t size, int flags) {
  void* start =
      mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
  if (start == MAP_FAILED) FailToAllocate();
  return {static_cast<std::byte*>(start), size};
}

}  // namespace

Chunk::Chunk(std::size_t size) {
  if (size == kSmall) {
    // One call for all the pages costs less than a fault on each.
    memory_ = mapping_ = Map(size, MAP_POPULATE);
    return;
  }
  // A huge page must be aligned to its size. The slack around it is never touched.
  mapping_ = Map(2 * size, 0);
  void* start = mapping_.data();
  std::size_t room = mapping_.size();
  memory_ = {static_cast<std::byte*>(std::align(size, size, start, room)), size};
  madvise(start, size, MADV_HUGEPAGE);  // If this is refused, small pages will do.
}

Chunk::~Chunk() { munmap(mapping_.data(), mapping_.size()); }

Chunk& ChunkList::Append(std::size_t size) {
  if (spares_.empty()) spare_bytes_ += spares_.emplace_front(size).size();
  const auto chunk = spares_.begin();
  by_number_.emplace(next_number_, chunk);
  chunk->number = next_number_++;
  chunk->remaining = 0;
  spare_bytes_ -= chunk->size();
  used_bytes_ += chunk->size();
  chunks_.splice(chunks_.end(), spares_, chunk);
  return *chunk;
}

void ChunkList::Erase(const Chunk& chunk) {
  used_bytes_ -= chunk.size();
  spare_bytes_ += chunk.size();
  spares_.splice(spares_.begin(), chunks_, by_number_.extract(chunk.number).mapped());
  for (; spare_bytes_ > kMaxSpareBytes; spares_.pop_back()) spare_bytes_ -= spares_.back().size();
}

std::list<Chunk> ChunkList::Release() {
  chunks_.splice(chunks_.end(), spares_);
  by_number_ = {};
  used_bytes_ = spare_bytes_ = 0;
  return std::exchange(chunks_, {});
}

Chunk* ChunkList::Find(std::uint64_t number) {
  const auto found = by_number_.find(number);
  return found == by_number_.end() ? nullptr : &*found->second;
}

}  // namespace threadmill::internal
