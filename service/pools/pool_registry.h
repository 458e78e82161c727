// The pools as an operator sees them: read, changed, reloaded and shut down.
#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <string>

#include "service/base/mutex.h"
#include "service/pools/config_snapshot.h"

namespace threadmill::service {

bool AllTerminated(const Pools& pools);

// Thread-safe. Changes are made one at a time, and reading never waits for one.
class PoolRegistry {
 public:
  explicit PoolRegistry(const PoolsContext& context) : context_(context) {}
  // Stops whatever is left, and waits for it.
  ~PoolRegistry();

  const PoolsContext& context() const { return context_; }
  std::shared_ptr<const ConfigSnapshot> snapshot() const { return snapshot_.Get(); }
  // The pool of that name or, if it is empty, each by name. A removed pool shows while it drains.
  absl::StatusOr<Pools> Find(const std::string& name) const;
  // Also those that `Find` hides, because a new pool has taken their name.
  Pools All() const;

  // All of `config`, or none of it; one call at a time. It first waits for changed workers to load,
  // which holds up no other change, and is CANCELLED if stop is requested meanwhile.
  absl::Status Apply(const Config& config, const std::stop_token& stop = {})
      ABSL_LOCKS_EXCLUDED(changing_);
  absl::StatusOr<std::shared_ptr<Pool>> Update(const std::string& name, const PoolChanges& changes,
                                               bool all_replicas = false)
      ABSL_LOCKS_EXCLUDED(changing_);

  struct Stopping {
    Pools pools;
    Tasks cut_short;  // As from `Pool::ShutdownNow`.
  };
  // With no name it stops every pool, even those that a reload adds later.
  absl::StatusOr<Stopping> Shutdown(const std::string& name, bool now)
      ABSL_LOCKS_EXCLUDED(changing_);

  // From now on, keeps what any NOW cuts short, whoever asks for it.
  void RecordCutShort() ABSL_LOCKS_EXCLUDED(changing_);
  Tasks CutShort() const ABSL_LOCKS_EXCLUDED(changing_);

  // Asks that the process end once every pool has terminated.
  void RequestExit();
  bool ShouldExit() const { return exit_requested_ && AllTerminated(All()); }

  // What a readiness probe answers: whether the prestarted workers have loaded once, and some pool
  // is RUNNING. Until they have, it starts again the threads that timed out, and so their workers.
  bool Probe();

 private:
  const PoolsContext context_;
  AtomicSnapshot<ConfigSnapshot> snapshot_;
  std::atomic<bool> exit_requested_ = false;
  std::atomic<bool> warmed_up_ = false;
  mutable Mutex changing_;
  bool closed_ ABSL_GUARDED_BY(changing_) = false;
  std::optional<Tasks> cut_short_ ABSL_GUARDED_BY(changing_);
};

}  // namespace threadmill::service
