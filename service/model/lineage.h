// A task's place in a tree of forks.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace threadmill::service {

struct Lineage {
  // Both backends store this form, so it never changes. It is empty for most tasks.
  std::string Encode() const;
  static Lineage Decode(std::string_view text);

  bool operator==(const Lineage&) const = default;
  bool has_parent() const { return !parent_id.empty(); }
  std::int64_t parent_number() const { return NumberInTaskId(parent_id); }
  // The number with which a task's id ends in both backends, or 0 if there is none.
  static std::int64_t NumberInTaskId(std::string_view id);

  std::string parent_id = {};
  std::string root_id = {};
  int position = 0;    // Among the tasks of its parent's plan.
  int level = 0;       // How many of its ancestors, itself included, are children.
  int then_count = 0;  // How many are a `then`.
  // The payload begins with these two parts, in this order. A task that has a plan runs no handler,
  // and forks again as that plan says. The `then` of a fork has the children's results.
  std::int64_t plan_size = 0;
  std::int64_t results_size = 0;
};

}  // namespace threadmill::service
