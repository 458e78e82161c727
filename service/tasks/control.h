// The pools as an operator sees them: read, changed, reloaded and shut down.
#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "service/base/mutex.h"
#include "service/tasks/layout.h"
#include "service/tasks/news.h"
#include "service/tasks/pool.h"
#include "threadmill/thread_pool_executor.h"

namespace threadmill::service {

using Pools = std::vector<std::shared_ptr<Pool>>;

bool AllTerminated(const Pools& pools);

// Thread-safe. Changes take turns, and reading never waits for one.
class Control {
 public:
  // Handlers that are no longer needed are destroyed on `janitor`.
  explicit Control(std::unique_ptr<ThreadPoolExecutor> janitor) : janitor_(std::move(janitor)) {}

  std::shared_ptr<const Layout> layout() const ABSL_LOCKS_EXCLUDED(layout_mutex_);
  // The pool of that name or, if it is empty, each by name. A removed pool shows while it drains.
  absl::StatusOr<Pools> Find(const std::string& name) const;
  // Also those that `Find` hides, because a new pool has taken their name.
  Pools All() const;

  // All of `config`, or none of it.
  absl::Status Apply(const Config& config) ABSL_LOCKS_EXCLUDED(changing_);
  absl::StatusOr<std::shared_ptr<Pool>> Update(const std::string& name, const PoolUpdate& update)
      ABSL_LOCKS_EXCLUDED(changing_);

  struct Stopping {
    Pools pools;
    Jobs cut_short;  // As from `Pool::ShutdownNow`.
  };
  // With no name it stops every pool, even those that a reload adds later.
  absl::StatusOr<Stopping> Shutdown(const std::string& name, bool now)
      ABSL_LOCKS_EXCLUDED(changing_);

  // From now on, keeps what any NOW cuts short, whoever asks for it.
  void RecordCutShort() ABSL_LOCKS_EXCLUDED(changing_);
  Jobs CutShort() ABSL_LOCKS_EXCLUDED(changing_);

  // Asks that the process end once every pool has terminated.
  void RequestExit();
  bool ShouldExit() const { return exit_requested_ && AllTerminated(All()); }

  // Whether the prestarted workers have loaded, once, and some pool is RUNNING.
  bool IsReady();

  // Tells of anything that may change `IsReady`, `ShouldExit`, a run state or a pool's settings.
  News& news() { return news_; }

 private:
  News news_;
  const std::unique_ptr<ThreadPoolExecutor> janitor_;
  std::atomic<bool> exit_requested_ = false;
  std::atomic<bool> warmed_up_ = false;
  Mutex changing_;
  bool closed_ ABSL_GUARDED_BY(changing_) = false;
  std::optional<Jobs> cut_short_ ABSL_GUARDED_BY(changing_);
  mutable Mutex layout_mutex_;
  std::shared_ptr<const Layout> layout_ ABSL_GUARDED_BY(layout_mutex_) = std::make_shared<Layout>();
};

}  // namespace threadmill::service
