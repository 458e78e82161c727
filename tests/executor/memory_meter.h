// Watches the test program's memory.
#pragma once

#include <cstdint>

namespace threadmill::test {

struct MemoryReading {
  // On any thread, since the program began.
  std::int64_t allocations = 0;
  // Heap blocks not yet freed.
  std::int64_t live_blocks = 0;
  // What the library has mapped for its queues.
  std::int64_t mapped_bytes = 0;
};

MemoryReading ReadMemory();

}  // namespace threadmill::test
