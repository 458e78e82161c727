// Where a task stands.
#pragma once

#include <array>
#include <cstdint>
#include <utility>

namespace threadmill::service {

// Numbered as on the wire.
enum class TaskState : std::uint8_t {
  kScheduled = 1,
  kQueued,
  kRunning,
  kSucceeded,
  kFailed,
  kTimedOut,
  kCancelled,
  kExpired,
  kDiscarded,
  kReturned,
  kRefused,  // It never became a task. Its caller sees a failed call.
};

constexpr bool IsFinal(TaskState state) { return state >= TaskState::kSucceeded; }

// How an accepted task can end, with the names that metrics use.
inline constexpr std::array<std::pair<TaskState, const char*>, 7> kOutcomes = {{
    {TaskState::kSucceeded, "succeeded"},
    {TaskState::kFailed, "failed"},
    {TaskState::kTimedOut, "timed_out"},
    {TaskState::kCancelled, "cancelled"},
    {TaskState::kExpired, "expired"},
    {TaskState::kDiscarded, "discarded"},
    {TaskState::kReturned, "returned"},
}};

}  // namespace threadmill::service
