#include "tests/executor/memory_meter.h"

#include <sys/types.h>

#include <atomic>
#include <cstddef>
#include <cstdlib>
#include <new>

namespace {

std::atomic<std::int64_t> blocks_allocated = 0;
std::atomic<std::int64_t> blocks_freed = 0;
std::atomic<std::int64_t> bytes_mapped = 0;

// Relaxed, or the meter would order the threads and hide their races.
void Tally(std::atomic<std::int64_t>& counter, std::int64_t amount = 1) {
  counter.fetch_add(amount, std::memory_order_relaxed);
}

}  // namespace

threadmill::test::MemoryReading threadmill::test::ReadMemory() {
  return {blocks_allocated, blocks_allocated - blocks_freed, bytes_mapped};
}

// The linker's --wrap sends the library's calls here.
extern "C" {
void* __real_mmap(void* address, std::size_t size, int protection, int flags, int fd, off_t offset);
int __real_munmap(void* address, std::size_t size);

void* __wrap_mmap(void* address, std::size_t size, int protection, int flags, int fd,
                  off_t offset) {
  Tally(bytes_mapped, static_cast<std::int64_t>(size));
  return __real_mmap(address, size, protection, flags, fd, offset);
}

int __wrap_munmap(void* address, std::size_t size) {
  Tally(bytes_mapped, -static_cast<std::int64_t>(size));
  return __real_munmap(address, size);
}
}

#ifdef __has_feature
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
#define THREADMILL_SANITIZER_OWNS_THE_HEAP
#endif
#endif

#ifdef THREADMILL_SANITIZER_OWNS_THE_HEAP

extern "C" void __sanitizer_malloc_hook(const volatile void*, std::size_t) {
  Tally(blocks_allocated);
}
extern "C" void __sanitizer_free_hook(const volatile void*) { Tally(blocks_freed); }

#else

// Not inlined, since the compiler would then see `free` paired with `new`.
[[gnu::noinline]] void* operator new(std::size_t size) {
  Tally(blocks_allocated);
  if (void* block = std::malloc(size)) return block;
  throw std::bad_alloc();
}

[[gnu::noinline]] void operator delete(void* block) noexcept {
  if (block != nullptr) Tally(blocks_freed);
  std::free(block);
}

void operator delete(void* block, std::size_t) noexcept { operator delete(block); }

#endif
