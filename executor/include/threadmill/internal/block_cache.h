// Memory for the states of futures, which are made and freed by the million.
#pragma once

#include <cstddef>
#include <new>

namespace threadmill::internal {

// A base class whose small objects reuse freed blocks. For each size, a thread keeps at most 128
// blocks until it ends, and the process 2,048 more. Under AddressSanitizer none are kept, since
// that would hide their misuse.
class CachedBlock {
 public:
  static void* operator new(std::size_t size);
  static void operator delete(void* block, std::size_t size);

  static void* operator new(std::size_t size, std::align_val_t alignment) {
    return ::operator new(size, alignment);
  }
  static void operator delete(void* block, std::align_val_t alignment) {
    ::operator delete(block, alignment);
  }
};

}  // namespace threadmill::internal
