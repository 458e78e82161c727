#include "needed_tasks.h"

#include <algorithm>
#include <memory>

#include "absl/container/flat_hash_set.h"

namespace threadmill::internal {
namespace {

bool RunTaskOf(const FutureState& state) {
  const TaskLocation location = state.location();
  const std::shared_ptr<TaskHolder> holder = location.holder.lock();
  if (!holder || !holder->RunOnOwnThread(location.ticket)) return false;
  NotifyDeferred();
  return true;
}

}  // namespace

// Depth first. A state stays on the stack while those that it needs are visited, since their end
// may queue its own task.
bool RunNeededTasks(FutureState& awaited, const std::stop_token& stop) {
  if (RunTaskOf(awaited)) return true;
  StateList stack;
  const auto push_needs_of = [&stack](FutureState& state) {
    const auto first = std::ssize(stack);
    state.ListNeeded(stack);
    std::reverse(stack.begin() + first, stack.end());
  };
  push_needs_of(awaited);
  absl::flat_hash_set<const FutureState*> visited;
  bool ran_any = false;
  while (!stack.empty() && !awaited.done() && !stop.stop_requested()) {
    FutureState& state = *stack.back();
    if (!state.done() && RunTaskOf(state)) {
      ran_any = true;
      visited.erase(&state);  // It may need other states now.
    } else if (!state.done() && visited.insert(&state).second) {
      push_needs_of(state);
    } else {
      stack.pop_back();
    }
  }
  return ran_any;
}

}  // namespace threadmill::internal
