// Doubly linked lists through the elements of one table.

#pragma once

#include <cstdint>
#include <limits>

namespace threadmill::service {

using SlotIndex = std::uint32_t;
inline constexpr SlotIndex kNoSlot = std::numeric_limits<SlotIndex>::max();

struct SlotLinks {
  SlotIndex previous = kNoSlot;
  SlotIndex next = kNoSlot;
};

// `kLinks` is the member of each element that this list uses.
template <auto kLinks>
struct SlotList {
  bool empty() const { return first == kNoSlot; }

  void Append(auto& table, SlotIndex index) {
    table[index].*kLinks = {last, kNoSlot};
    (empty() ? first : (table[last].*kLinks).next) = index;
    last = index;
  }

  void Erase(auto& table, SlotIndex index) {
    const auto [previous, next] = table[index].*kLinks;
    (previous == kNoSlot ? first : (table[previous].*kLinks).next) = next;
    (next == kNoSlot ? last : (table[next].*kLinks).previous) = previous;
  }

  SlotIndex first = kNoSlot;
  SlotIndex last = kNoSlot;
};

}  // namespace threadmill::service
