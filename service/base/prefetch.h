// Asking the processor for an object's memory ahead of its use.
#pragma once

#include <cstddef>

namespace threadmill::service {

// For an object that another CPU wrote last, or that has long been unused. Its cache lines then
// arrive together, where each lock in it would wait for one. It is safe if the object is gone.
template <typename T>
void PrefetchObject(const T* object, std::size_t size = sizeof(T)) {
  constexpr std::size_t kCacheLine = 64;
  for (std::size_t at = 0; at < size; at += kCacheLine) {
    __builtin_prefetch(reinterpret_cast<const char*>(object) + at, /*for writing*/ 1);
  }
}

}  // namespace threadmill::service
