// The `ForkStore` of local pools.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <vector>

#include "service/backends/local/local_task.h"
#include "service/jobs/fork_store.h"

namespace threadmill::service {

// While the server exits, it inserts no child: a stored fork goes on after the restart.
class LocalForkStore final : public ForkStore {
 public:
  explicit LocalForkStore(LocalBackend& backend) : backend_(backend) {}

  // Any thread may call these three.
  void OnForked(std::shared_ptr<LocalTask> parent) ABSL_LOCKS_EXCLUDED(mutex_);
  void OnStopped(const LocalTask& parent) ABSL_LOCKS_EXCLUDED(mutex_);
  void OnChildChanged(const Child& child) ABSL_LOCKS_EXCLUDED(mutex_);

  bool is_shared() const override { return false; }
  absl::StatusOr<News> Read(const Pools& pools) override ABSL_LOCKS_EXCLUDED(mutex_);
  void ReservePools(std::int64_t parent, const ForkPlan& plan, const Pools& pools) override;
  absl::StatusOr<Load> ReadLoad(Pool& pool) override;
  absl::StatusOr<std::vector<Outcome>> ReadOutcomes(std::span<const std::int64_t> numbers) override;
  absl::StatusOr<std::vector<absl::StatusOr<std::int64_t>>> Insert(
      std::vector<NewChild> children) override;
  absl::Status Cancel(std::span<const std::int64_t> children) override;
  absl::Status ShowCounts(std::span<const std::pair<std::int64_t, Children>> parents) override;
  absl::Status EndParents(std::vector<End> ends) override;

 private:
  struct Waiting {
    std::shared_ptr<LocalTask> task;
    // They keep its children's pools open through a drain.
    std::map<const Pool*, std::shared_ptr<const Reservation>> reservations = {};
  };

  absl::StatusOr<Outcome> ReadOutcome(std::int64_t number) const;
  absl::StatusOr<std::int64_t> InsertChild(NewChild child);

  LocalBackend& backend_;
  std::map<std::int64_t, Waiting> parents_;  // By number.

  Mutex mutex_;
  std::vector<std::shared_ptr<LocalTask>> forked_ ABSL_GUARDED_BY(mutex_);
  News news_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace threadmill::service
