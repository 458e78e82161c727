// The tasks that a fork is to make.
#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "service/model/request.h"

namespace threadmill::service {

struct PlannedTask {
  Request request = {};          // With no `origin`.
  std::string output_type = {};  // Its handler's `content_type`.
  // The rest is for a rerun. A task that has succeeded already has that id, and its output is in
  // place of its payload. A task that forked and then failed has the encoded plan of its own rerun.
  std::string succeeded_as = {};
  std::string rerun_plan = {};
};

// It is stored in the write that ends the parent's attempt, and its tasks are made from there.
struct ForkPlan {
  static constexpr int kMostChildren = 100'000;
  static constexpr int kMostLevels = 32;
  static constexpr int kLongestThenChain = 100'000;

  // Both backends store this form, so it never changes.
  std::string Encode() const;
  static ForkPlan Decode(std::string_view bytes);

  // Those of the tasks that are yet to run.
  std::set<std::string> Handlers() const;
  int child_count() const { return static_cast<int>(tasks.size()) - (has_then ? 1 : 0); }

  std::vector<PlannedTask> tasks = {};  // The children, and then any `then`.
  bool has_then = false;
  bool continues = false;  // After a child that ends without success.
  bool is_steps = false;   // The children run in turn, each on the output of the one before.
  // The most bytes in a payload that it makes from results, and in the parent's output.
  std::int64_t payload_limit = 0;
  std::int64_t output_limit = 0;
  std::string key = {};                    // The parent's.
  absl::Time time = {};                    // The children's delays count from it.
  std::optional<TraceContext> trace = {};  // Of the attempt that forked.
};

}  // namespace threadmill::service
