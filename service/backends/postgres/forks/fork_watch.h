// Which forks this replica owns, and what has become of their children.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "service/backends/postgres/context.h"
#include "service/backends/postgres/store/fork_queries.h"
#include "service/jobs/fork_store.h"

namespace threadmill::service::postgres {

// A replica takes a fork under a lease, and looks only at the tasks that hints name, until a poll
// looks at all. Any thread may call `OnHint`; the rest is for one thread.
class ForkWatch {
 public:
  ForkWatch(Connection& connection, const Context& context)
      : connection_(connection), context_(context) {}

  // Returns whether `Read` may now have news.
  bool OnHint(const Hint& hint) ABSL_LOCKS_EXCLUDED(mutex_);

  // As `ForkStore::Read`, for a replica that can make tasks of `handlers`.
  absl::StatusOr<ForkStore::News> Read(const std::set<std::string>& handlers);
  // After a write that may or may not have been committed, or was fenced. The next `Read` gives up
  // all forks, and takes them afresh.
  void Invalidate() { is_invalid_ = true; }
  // Leaves its forks to other replicas.
  absl::Status GiveUp();

  void AddChild(const TaskKey& key, const Lineage& lineage);
  void RemoveParent(std::int64_t number) { parents_.erase(number); }
  // Nothing if the child has ended.
  std::optional<TaskKey> KeyOfChild(std::int64_t number) const;
  bool has_forks() const { return !parents_.empty(); }

 private:
  struct Watched {
    absl::Time create_time;
    ForkStore::Child child;  // As it was last seen.
  };
  struct Hints {
    std::vector<std::int64_t> changed = {};
    std::vector<Relative> ended = {};  // On this replica, which spares a query.
    bool has_free_fork = false;
  };

  absl::Status Gather(ForkStore::News& news);
  absl::Status Renew();
  absl::Status Take(ForkStore::News& news);
  absl::Status Check(std::vector<std::int64_t> numbers, ForkStore::News& news);
  void Note(const Relative& task, ForkStore::News& news);

  Connection& connection_;
  const Context& context_;
  std::set<std::string> handlers_;
  std::set<std::int64_t> parents_;
  absl::flat_hash_map<std::int64_t, Watched> children_;  // Unfinished ones, by number.
  bool is_invalid_ = false;
  bool has_started_over_ = false;  // And no news has said so.
  Deadline next_take_;
  Deadline next_poll_;
  Deadline next_renewal_;

  Mutex mutex_;
  Hints hints_ ABSL_GUARDED_BY(mutex_);
  bool wants_hints_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace threadmill::service::postgres
