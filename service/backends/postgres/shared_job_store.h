// The `JobStore` of durable pools. New tasks are committed together with the note that settles
// their cause, so each is made exactly once.
#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "service/backends/postgres/transaction.h"
#include "service/jobs/job_store.h"

namespace threadmill::service::postgres {

// It has a connection of its own, and is for one thread.
class SharedJobStore final : public JobStore {
 public:
  SharedJobStore(const Context& context, std::string purpose)
      : context_(context), connection_(context.config.url, std::move(purpose)) {}

  const Connection& connection() const { return connection_; }

  bool is_shared() const override { return true; }
  absl::StatusOr<Made> Insert(NewTasks tasks) override;
  absl::StatusOr<LastTick> ReadLastTick(const Schedule& schedule) override;
  absl::Status CommitTick(const Schedule& schedule, const std::optional<LastTick>& last) override;
  std::vector<std::shared_ptr<const Route>> ListOwing() override;
  absl::StatusOr<std::vector<Ended>> ReadOwing(const Route& route, std::int64_t count,
                                               const std::set<std::string>& skipped_keys,
                                               std::int64_t largest_output) override;
  absl::Status CommitFollowUps(const std::vector<std::int64_t>& settled) override;
  absl::StatusOr<std::vector<Group>> ListUnsuccessful(const TaskSelection& selection) override;
  absl::StatusOr<std::vector<Ended>> ReadUnsuccessful(const TaskSelection& selection,
                                                      const Group& group) override;
  absl::Status CommitReruns(const std::vector<std::int64_t>& rerun) override;

 private:
  void Begin(LockKind kind, const std::string& name);
  absl::Status Commit();

  const Context& context_;
  Connection connection_;
  std::optional<Transaction> transaction_;
};

}  // namespace threadmill::service::postgres
