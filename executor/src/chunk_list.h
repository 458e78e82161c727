// The memory behind the FIFO queue.
#pragma once

#include <cstddef>
#include <cstdint>
#include <list>
#include <memory>

#include "absl/container/flat_hash_map.h"

namespace threadmill::internal {

// Larger chunks are changed less often; smaller ones waste less around a lone task.
inline constexpr std::size_t kChunkSize = std::size_t{64} << 10;

struct Chunk {
  struct Unmap {
    void operator()(std::byte* start) const;
  };

  // Mapped directly, because `free` would not give it back to the system.
  std::unique_ptr<std::byte, Unmap> memory;
  // Never reused, though the memory is.
  std::uint64_t number = 0;
  // Tasks written here, counted once the chunk is full, less those removed.
  std::int64_t remaining = 0;
};

// Chunks from oldest to newest. It keeps up to 4 MiB of spares, so a queue that stays within that
// size allocates nothing. Not thread-safe.
class ChunkList {
 public:
  // Throws `std::bad_alloc`, having changed nothing, if there is no memory.
  Chunk& Append();
  void Erase(const Chunk& chunk);
  // Null if that chunk has been erased.
  Chunk* Find(std::uint64_t number);

  bool empty() const { return chunks_.empty(); }
  Chunk& front() { return chunks_.front(); }
  Chunk& back() { return chunks_.back(); }

 private:
  static constexpr std::size_t kMaxSpares = 64;

  std::list<Chunk> chunks_;
  std::list<Chunk> spares_;
  absl::flat_hash_map<std::uint64_t, std::list<Chunk>::iterator> by_number_;
  std::uint64_t next_number_ = 0;
};

}  // namespace threadmill::internal
