// The outcomes of a pool's attempts, until they are stored.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "service/backends/postgres/claiming/claim.h"
#include "service/backends/postgres/store/claim_queries.h"
#include "service/backends/postgres/transaction.h"

namespace threadmill::service::postgres {

// An outcome is written only if its task still runs under the claim's lease. So it is safe to write
// one again after an error. For one thread.
class Outcomes {
 public:
  Outcomes(const std::string& pool, const ServiceClock& clock) : pool_(pool), clock_(clock) {}

  // For a claim that has been concluded.
  void Add(std::shared_ptr<Claim> claim, AttemptOutcome outcome);

  // A transaction takes these three steps. The first chooses a batch, and asks for its rows' locks.
  void Lock(Connection& connection);
  // It gives `on_moved` each task that stops running.
  absl::Status Write(Transaction& transaction, absl::FunctionRef<void(const TaskRow&)> on_moved);
  void OnCommitted();

  // Takes up again the outcomes whose rows were locked, if it is time.
  void Resume(RunState state);
  // After an error. A stopped pool cannot wait for ever, so those tasks lose their leases.
  void GiveUp(RunState state) { GiveUp(ready_, state); }

  bool fit_one_batch() const { return CountBatch() == ready_.size(); }
  std::int64_t ready_count() const { return std::ssize(ready_); }
  std::int64_t postponed_count() const { return std::ssize(postponed_); }
  Deadline resume_at() const { return postponed_.empty() ? kNever : resume_at_; }

 private:
  struct Report {
    std::shared_ptr<Claim> claim;
    AttemptOutcome outcome;
    bool is_locked = false;  // By another session.
  };

  using Rows = absl::flat_hash_map<std::int64_t, ClaimRow>;  // By task number.

  std::size_t CountBatch() const;
  absl::StatusOr<Rows> FindRows(Connection& connection);
  static void GiveUp(std::vector<Report>& reports, RunState state);

  const std::string& pool_;
  const ServiceClock& clock_;
  std::vector<Report> ready_;
  std::size_t batch_size_ = 0;  // The first of `ready_`.
  std::optional<Pending<ClaimRow>> rows_;
  std::vector<Report> postponed_;
  Deadline resume_at_;
  int locked_rounds_ = 0;  // In a row.
};

}  // namespace threadmill::service::postgres
