// Doubly linked lists through the elements of one table.

#pragma once

#include <cstdint>
#include <limits>

namespace threadmill::service {

using NodeIndex = std::uint32_t;
inline constexpr NodeIndex kNoNode = std::numeric_limits<NodeIndex>::max();

struct NodeLinks {
  NodeIndex previous = kNoNode;
  NodeIndex next = kNoNode;
};

// `kLinks` is the member of each element that this list uses.
template <auto kLinks>
struct NodeList {
  bool empty() const { return first == kNoNode; }

  void Append(auto& table, NodeIndex index) {
    table[index].*kLinks = {last, kNoNode};
    (empty() ? first : (table[last].*kLinks).next) = index;
    last = index;
  }

  void Prepend(auto& table, NodeIndex index) {
    table[index].*kLinks = {kNoNode, first};
    (empty() ? last : (table[first].*kLinks).previous) = index;
    first = index;
  }

  void Erase(auto& table, NodeIndex index) {
    const auto [previous, next] = table[index].*kLinks;
    (previous == kNoNode ? first : (table[previous].*kLinks).next) = next;
    (next == kNoNode ? last : (table[next].*kLinks).previous) = previous;
  }

  NodeIndex first = kNoNode;
  NodeIndex last = kNoNode;
};

}  // namespace threadmill::service
