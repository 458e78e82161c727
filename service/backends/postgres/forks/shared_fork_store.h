// The `ForkStore` of shared pools. Each write first locks its forks' rows, so a replica that has
// lost a fork changes nothing.
#pragma once

#include <set>
#include <vector>

#include "service/backends/postgres/forks/fork_watch.h"
#include "service/backends/postgres/transaction.h"

namespace threadmill::service::postgres {

// It has a connection of its own.
class SharedForkStore final : public ForkStore {
 public:
  explicit SharedForkStore(const Context& context)
      : context_(context), connection_(context.config.url, "forks") {
    connection_.ExtendTimeouts();
  }

  const Connection& connection() const { return connection_; }
  // As in `ForkWatch`.
  bool OnHint(const Hint& hint) { return watch_.OnHint(hint); }
  // Once its runner has stopped. It spares other replicas the wait for this one's leases.
  void Close();

  bool is_shared() const override { return true; }
  absl::StatusOr<News> Read(const Pools& pools) override;
  absl::StatusOr<Load> ReadLoad(Pool& pool) override;
  absl::StatusOr<std::vector<Outcome>> ReadOutcomes(std::span<const std::int64_t> numbers) override;
  absl::StatusOr<std::vector<absl::StatusOr<std::int64_t>>> Insert(
      std::vector<NewChild> children) override;
  absl::Status Cancel(std::span<const std::int64_t> children) override;
  absl::Status ShowCounts(std::span<const std::pair<std::int64_t, Children>> parents) override;
  absl::Status EndParents(std::vector<End> ends) override;

 private:
  // Passes on the status of a write.
  absl::Status InvalidateUnlessOk(absl::Status written);
  // The transaction is over if this fails.
  absl::Status Fence(const std::vector<std::int64_t>& parents);
  absl::Status WriteChildren(const std::vector<NewChild>& children,
                             std::vector<absl::StatusOr<std::int64_t>>& numbers);
  absl::Status WriteCancels();
  absl::Status WriteEnds(std::vector<End>& ends);

  const Context& context_;
  Connection connection_;
  ForkWatch watch_{connection_, context_};
  std::vector<TaskKey> uncancelled_;  // Children whose rows were locked, or are yet to be tried.
};

}  // namespace threadmill::service::postgres
