// Where a task stands.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <utility>

namespace threadmill::service {

// PostgreSQL stores these numbers, so they never change.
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

inline constexpr TaskState kFirstFinalState = TaskState::kSucceeded;
constexpr bool IsFinal(TaskState state) { return state >= kFirstFinalState; }

// The states of an accepted task, with the names that metrics and SQL use.
inline constexpr std::array<std::pair<TaskState, const char*>, 10> kTaskStates = {{
    {TaskState::kScheduled, "scheduled"},
    {TaskState::kQueued, "queued"},
    {TaskState::kRunning, "running"},
    {TaskState::kSucceeded, "succeeded"},
    {TaskState::kFailed, "failed"},
    {TaskState::kTimedOut, "timed_out"},
    {TaskState::kCancelled, "cancelled"},
    {TaskState::kExpired, "expired"},
    {TaskState::kDiscarded, "discarded"},
    {TaskState::kReturned, "returned"},
}};
inline constexpr auto kOutcomes = std::span(kTaskStates).subspan<3>();  // The final ones.

}  // namespace threadmill::service
