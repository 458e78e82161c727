// The attempts that one remote worker holds, from their assignment until they are acknowledged.
#pragma once

#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "service/base/mutex.h"
#include "service/cli/work/assigned_attempt.h"

namespace threadmill::service::work {

// The code that a worker runs, as a Hello states it.
struct Code {
  bool operator==(const Code&) const = default;

  std::string declaration;
  std::string version = {};
};

// It stands between the thread that talks to the server and the threads that run attempts, and
// decides what starts and what is reported. Thread-safe.
class Ledger {
 public:
  explicit Ledger(AttemptContext context) : context_(std::move(context)) {}

  // For the threads that run attempts.

  // Offers slots. `wake` is called when `Take` may have more. It must not block.
  void Open(Code code, int slots, std::function<void()> wake);
  // Offers none, and returns the waiting attempts. `wake` is not called afterwards.
  void Close();
  // Starts the first attempt that can start, or all of its batch if `as_batch`. Each stays valid
  // until it is finished.
  std::vector<const Attempt*> Take(bool as_batch);
  bool IsInBatch(const Attempt& attempt) const;
  // A result that `is_unserved` returns the attempt to the server.
  void Finish(const Attempt& attempt, AttemptResult result, bool has_neighbours = false);

  // For the thread that talks to the server.

  // Null until the first `Open`. The pointer changes only if the code does.
  std::shared_ptr<const Code> code() const;
  // Sets the slots and the attempts. It forgets the returned ones, which the server learns of by
  // their absence.
  void Describe(v1::Hello& hello);
  void Apply(v1::WorkResponse response);
  // The next message, of about 1 MiB at most. Without `is_quiet_allowed`, there is one only
  // if it has output or an end.
  std::optional<v1::WorkRequest> TakeRequest(bool is_quiet_allowed);
  // Returns the attempts that have not started. Says whether the server has yet to hear of any
  // return.
  bool Disconnect();

  // For good: offers no slots, and returns the waiting attempts.
  void Drain();
  // Also ends the running attempts as WORKER_DIED. The caller kills their processes.
  void Abort();
  bool is_running() const;
  // Whether some attempt is neither acknowledged nor returned.
  bool holds_attempts() const;

 private:
  using Entry = std::shared_ptr<AssignedAttempt>;

  int slot_count() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return is_draining_ ? 0 : slots_; }
  v1::Slots TakeSlots() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool CanStart(const AssignedAttempt& attempt) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  AssignedAttempt* Find(std::uint64_t handle) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Resume(const v1::Welcome& welcome) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Add(v1::Assignment assignment) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void ReturnWaiting() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const AttemptContext context_;
  mutable Mutex mutex_;
  std::shared_ptr<const Code> code_ ABSL_GUARDED_BY(mutex_);
  std::function<void()> wake_ ABSL_GUARDED_BY(mutex_);
  int slots_ ABSL_GUARDED_BY(mutex_) = 0;
  int sent_slots_ ABSL_GUARDED_BY(mutex_) = 0;
  bool is_draining_ ABSL_GUARDED_BY(mutex_) = false;
  std::map<std::uint64_t, Entry> held_ ABSL_GUARDED_BY(mutex_);  // By handle.
  // In the order in which they came. The server sends no more than the slots and the prefetch.
  std::list<Entry> waiting_ ABSL_GUARDED_BY(mutex_);
  // By task id. It may have attempts that the server no longer wants, and `held_` lacks.
  absl::flat_hash_map<std::string, Entry> running_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace threadmill::service::work
