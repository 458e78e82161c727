// The vocabulary of offering a task to a pool.
#pragma once

#include <compare>
#include <cstdint>
#include <functional>
#include <memory>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "threadmill/pool_options.h"
#include "threadmill/task.h"

namespace threadmill {
namespace internal {
class PoolCore;
}

// Names a task that has not started, for `Remove`. Treat it as opaque. It stays safe to use
// after the task has left; a default one names nothing.
struct Ticket {
  std::uint64_t line = 0;   // Which queue or waiting list, unique in the process.
  std::uint64_t place = 0;  // Where in it.

  friend auto operator<=>(const Ticket&, const Ticket&) = default;
};

// Lets work that was accepted while a pool was RUNNING, such as a delay or a retry, enter it
// during SHUTDOWN. While one exists the pool does not terminate, so its destructor waits.
// `ShutdownNow` voids them all, and a void one may outlive the pool.
class Reservation {
 public:
  Reservation() = default;
  Reservation(Reservation&&) noexcept = default;
  Reservation& operator=(Reservation&& other) noexcept;
  ~Reservation();

  // Another of the same pool, also during SHUTDOWN: for work that accepted work has caused.
  Reservation Duplicate() const;

 private:
  friend class internal::PoolCore;
  explicit Reservation(std::shared_ptr<internal::PoolCore> pool) : pool_(std::move(pool)) {}

  std::shared_ptr<internal::PoolCore> pool_;
};

struct TaskOptions {
  // Higher runs first under `QueueOrder::kPriority`.
  int priority = 0;
  // One from the same pool. It is only looked at during the call.
  const Reservation* reservation = nullptr;
};

// What `Offer` did.
struct Admission {
  // OK if the pool took the task. Otherwise the caller still has it.
  absl::Status status = {};
  // If the task was queued.
  Ticket ticket = {};
  // If the task was not taken, what remains to be done with it. Never `kDiscardOldest`.
  RejectionPolicy policy = RejectionPolicy::kAbort;
};

// What `Offer` would do.
struct Forecast {
  // These two are as in `Admission`.
  absl::Status status = {};
  RejectionPolicy policy = RejectionPolicy::kAbort;
  // Whether the task would start at once, and not wait in the queue.
  bool starts = false;
  // Whether the pool is full. It would take the task all the same under `kDiscardOldest`.
  bool is_full = false;
};

// One item of `OfferBatch`, which fills in `admission`.
struct Offering {
  Task task = {};
  TaskOptions options = {};
  Admission admission = {};
};

// Hears once how a wait for room ended: with the task's new ticket, or with why it will not be
// admitted. It may be called on any thread, even after the task has run; it must not block or
// throw.
using AdmissionCallback = std::function<void(absl::StatusOr<Ticket> admitted)>;

}  // namespace threadmill
