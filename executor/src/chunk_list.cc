#include "chunk_list.h"

#include <sys/mman.h>

#include <new>

namespace threadmill::internal {

void Chunk::Unmap::operator()(std::byte* start) const { munmap(start, kChunkSize); }

Chunk& ChunkList::Append() {
  if (spares_.empty()) {
    // One call for all the pages costs less than a fault on each.
    void* memory = mmap(nullptr, kChunkSize, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    if (memory == MAP_FAILED) throw std::bad_alloc();
    spares_.push_front({.memory = {static_cast<std::byte*>(memory), {}}});
  }
  const auto chunk = spares_.begin();
  by_number_.emplace(next_number_, chunk);
  chunk->number = next_number_++;
  chunk->remaining = 0;
  chunks_.splice(chunks_.end(), spares_, chunk);
  return *chunk;
}

void ChunkList::Erase(const Chunk& chunk) {
  spares_.splice(spares_.begin(), chunks_, by_number_.extract(chunk.number).mapped());
  if (spares_.size() > kMaxSpares) spares_.pop_back();
}

Chunk* ChunkList::Find(std::uint64_t number) {
  const auto found = by_number_.find(number);
  return found == by_number_.end() ? nullptr : &*found->second;
}

}  // namespace threadmill::internal
