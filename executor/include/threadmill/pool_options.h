// What a pool can be told, when it is made and later.
#pragma once

#include <chrono>
#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "threadmill/duration.h"
#include "threadmill/task.h"
#include "threadmill/thread.h"

namespace threadmill {

class Slots;
class ThreadPoolExecutor;
class WorkQueue;

// A `queue_capacity` that only memory limits.
inline constexpr std::int64_t kUnbounded = -1;

enum class QueueOrder : std::uint8_t {
  kFifo,
  kLifo,
  kPriority,  // Highest first, FIFO among equals.
};

// When a pool grows from `core_size` toward `max_size`.
enum class Growth : std::uint8_t {
  kQueueFirst,    // Only once the queue is full.
  kThreadsFirst,  // Whenever no thread is idle.
};

// What a full pool does with one more task. A pool that is shut down always refuses.
enum class RejectionPolicy : std::uint8_t {
  kAbort,          // Refuse it with RESOURCE_EXHAUSTED.
  kCallerRuns,     // Run it on the submitting thread. A paused pool refuses it instead.
  kDiscard,        // Drop it as ABORTED; `Execute` returns OK.
  kDiscardOldest,  // Drop the longest-queued task instead, if there is one.
  kBlock,          // Wait for room, in order of arrival. The pool's own threads are refused.
  kCustom,         // Pass it to `PoolOptions::rejection_handler`.
};

// Each hook is optional, is called outside the pool's locks, and may call into the pool, but would
// wait in vain for its termination. What a hook throws goes to `on_uncaught_exception`.
struct Hooks {
  // Around each task, on its thread. If either throws the thread is replaced, and if
  // `before_task` does, the task is dropped as INTERNAL. `thrown` is null unless the task threw.
  // They may inspect `task` through `target`, but must not move, run or drop it.
  std::function<void(Task& task)> before_task = {};
  std::function<void(Task& task, std::exception_ptr thrown)> after_task = {};
  // First and last on each thread.
  std::function<void()> on_thread_start = {};
  std::function<void()> on_thread_exit = {};
  // Once, when the pool stops being RUNNING.
  std::function<void()> on_shutdown = {};
  // Once, in TIDYING, after every other hook has returned.
  std::function<void()> on_terminated = {};
  // Also hears of an exception that was left in a future and never read, on the thread that
  // destroys the last such future. By default, one line on standard error.
  std::function<void(std::exception_ptr thrown)> on_uncaught_exception = {};
};

struct PoolOptions {
  // Threads kept even when idle. By default `AvailableCpus()`, but at most `max_size`.
  std::optional<int> core_size = {};
  // By default `core_size`, and at least 1.
  std::optional<int> max_size = {};
  // How long a thread above `core_size` stays idle before it ends.
  Duration keep_alive = std::chrono::seconds(60);
  // Applies `keep_alive` to every thread.
  bool allow_core_timeout = false;
  // Starts the core threads at once instead of on demand.
  bool prestart = false;
  // How many tasks may wait with no thread free for them. 0 is a hand-off; or `kUnbounded`.
  std::int64_t queue_capacity = 1024;
  QueueOrder queue_order = QueueOrder::kFifo;
  Growth growth = Growth::kQueueFirst;
  RejectionPolicy rejection = RejectionPolicy::kAbort;
  // Sees the tasks rejected under `kCustom`, and `Execute` returns what it returns. It may run the
  // task or move it away; one that it leaves is dropped with its error, or else as ABORTED.
  std::function<absl::Status(Task& task, ThreadPoolExecutor& pool)> rejection_handler = {};
  // Threads are named "<name>-thread-<M>". By default "pool-<N>".
  std::string name = {};
  // By default `Thread::Start`.
  ThreadFactory thread_factory = {};
  Hooks hooks = {};
  // An idle thread polls for some microseconds before it sleeps, which makes round trips ten times
  // quicker. Turn it off where the submitters need those CPUs more.
  bool spin_when_idle = true;

  // The pool finds for itself how many threads, up to `max_size`, should run tasks at once; see
  // `AdaptiveLimit`. It starts from `core_size`, and grows as under `Growth::kThreadsFirst`.
  bool adaptive = false;
  // Takes the place of `queue_order`.
  std::shared_ptr<WorkQueue> queue = {};
  // Room for tasks beside the threads. With `slots_only` the pool starts no thread at all.
  std::shared_ptr<Slots> slots = {};
  bool slots_only = false;
};

// The settings in force, with defaults filled in.
struct PoolSettings {
  int core_size = 0;
  int max_size = 0;
  Duration keep_alive = {};
  bool allow_core_timeout = false;
  std::int64_t queue_capacity = 0;
  QueueOrder queue_order = QueueOrder::kFifo;
  Growth growth = Growth::kQueueFirst;
  RejectionPolicy rejection = RejectionPolicy::kAbort;
  bool paused = false;
  bool adaptive = false;
};

// A change to a live pool. What is left unset stays as it is.
struct PoolUpdate {
  std::optional<int> core_size = {};
  std::optional<int> max_size = {};
  std::optional<Duration> keep_alive = {};
  std::optional<bool> allow_core_timeout = {};
  std::optional<std::int64_t> queue_capacity = {};
  std::optional<Growth> growth = {};
  std::optional<RejectionPolicy> rejection = {};
  std::optional<bool> paused = {};
  std::optional<bool> adaptive = {};
};

// The settings that a pool made from `options` would have, or INVALID_ARGUMENT with a message
// that begins with the name of the offending option.
absl::StatusOr<PoolSettings> ResolveSettings(const PoolOptions& options);

// Likewise, what `Reconfigure` would make of `settings`, in a pool with no `rejection_handler`.
absl::StatusOr<PoolSettings> ResolveSettings(const PoolSettings& settings,
                                             const PoolUpdate& update);

}  // namespace threadmill
