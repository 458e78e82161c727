// The memory behind the FIFO queue.
#pragma once

#include <cstddef>
#include <cstdint>
#include <list>
#include <span>

#include "absl/container/flat_hash_map.h"

namespace threadmill::internal {

// Memory that is mapped directly, because `free` would not give it back to the system.
class Chunk {
 public:
  // Larger chunks are changed less often; smaller ones waste less around a lone task.
  static constexpr std::size_t kSmall = std::size_t{64} << 10;
  // One huge page, which the kernel supplies for a tenth of the cost of as many small ones.
  static constexpr std::size_t kHuge = std::size_t{2} << 20;

  // `size` is one of those two. Throws `std::bad_alloc`.
  explicit Chunk(std::size_t size);
  Chunk(const Chunk&) = delete;
  Chunk& operator=(const Chunk&) = delete;
  ~Chunk();

  std::byte* begin() const { return memory_.data(); }
  std::size_t size() const { return memory_.size(); }

  // Never reused, though the memory is.
  std::uint64_t number = 0;
  // Tasks written here, counted once the chunk is full, less those removed.
  std::int64_t remaining = 0;

 private:
  std::span<std::byte> mapping_;
  std::span<std::byte> memory_;  // The aligned part of it.
};

// Chunks from oldest to newest, and spares. Not thread-safe.
class ChunkList {
 public:
  // Appends a spare, or else a new chunk of `size`. Throws `std::bad_alloc`, having changed
  // nothing, if there is no memory.
  Chunk& Append(std::size_t size);
  void Erase(const Chunk& chunk);
  // Gives up every chunk, spares included, for the caller to unmap when it holds no lock.
  std::list<Chunk> Release();
  // Null if that chunk has been erased.
  Chunk* Find(std::uint64_t number);

  bool empty() const { return chunks_.empty(); }
  std::list<Chunk>::iterator begin() { return chunks_.begin(); }
  Chunk& front() { return chunks_.front(); }
  Chunk& back() { return chunks_.back(); }
  // Spares included.
  std::size_t bytes() const { return used_bytes_ + spare_bytes_; }

 private:
  // A backlog that swings by less than this maps no memory. It is about what a submitter can queue
  // while the pool's threads wait a few time slices for a CPU.
  static constexpr std::size_t kMaxSpareBytes = std::size_t{8} << 20;

  std::list<Chunk> chunks_;
  std::list<Chunk> spares_;
  std::size_t used_bytes_ = 0;
  std::size_t spare_bytes_ = 0;
  absl::flat_hash_map<std::uint64_t, std::list<Chunk>::iterator> by_number_;
  std::uint64_t next_number_ = 0;
};

}  // namespace threadmill::internal
