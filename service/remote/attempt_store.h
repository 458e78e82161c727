// What a remote app needs of the backend that stores its tasks.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "service/execution/attempt_entry.h"

namespace threadmill::service {

// A stored attempt is sent to a worker only once the store says which worker holds it. So after any
// crash, an attempt that its worker does not know has certainly not started.
//
// Only the app's thread calls it, and it may block.
class AttemptStore {
 public:
  struct Holding {
    const PendingAttempt* attempt;
    const std::string* worker;
    std::int64_t connection;  // The worker's `connection_number`.
  };

  virtual ~AttemptStore() = default;

  // Says of each whether it is now on record.
  virtual std::vector<bool> RecordHolders(std::span<const Holding> holdings) = 0;

  // Whether workers cannot connect yet, so that no lease should run.
  virtual bool is_starting() const { return false; }

  // Whether a worker can take its attempts to another server. The rest is only for such a store.
  virtual bool is_shared() const { return false; }
  // Takes the attempts that the worker was given before that connection, from whichever server has
  // them. Each entry resumes one.
  virtual absl::StatusOr<std::vector<Task>> TakeOver(const std::string& /*worker*/,
                                                     std::int64_t /*connection*/) {
    return std::vector<Task>();
  }
  virtual void OnSlotsFreed() {}
};

}  // namespace threadmill::service
