// The `JobStore` of local pools.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <vector>

#include "service/backends/local/task_table.h"
#include "service/jobs/job_store.h"

namespace threadmill::service {

// One thread may make ticks and follow-ups while another makes reruns. Any thread may call `Owe`.
class LocalJobStore final : public JobStore {
 public:
  LocalJobStore(LocalBackend& backend, const BackendContext& context)
      : backend_(backend), context_(context) {}

  // Before the first tick.
  void RestoreTick(const journal::TickRow& row) { restored_ticks_[row.tick.schedule] = row; }

  // For a task that has ended. `pool` counts it as unfinished until its follow-up is settled.
  void Owe(std::shared_ptr<LocalTask> task, std::shared_ptr<LocalPool> pool,
           std::shared_ptr<const Route> route, std::unique_ptr<FollowUpTicket> ticket,
           Reservation reservation) ABSL_LOCKS_EXCLUDED(mutex_);

  bool is_shared() const override { return false; }
  absl::StatusOr<Made> Insert(NewTasks tasks) override;
  absl::StatusOr<LastTick> ReadLastTick(const Schedule& schedule) override;
  absl::Status CommitTick(const Schedule& schedule, const std::optional<LastTick>& last) override;
  std::vector<std::shared_ptr<const Route>> ListOwing() override ABSL_LOCKS_EXCLUDED(mutex_);
  absl::StatusOr<std::vector<Ended>> ReadOwing(const Route& route, std::int64_t count,
                                               const std::set<std::string>& skipped_keys,
                                               std::int64_t largest_output) override;
  absl::Status CommitFollowUps(const std::vector<std::int64_t>& settled) override;
  absl::StatusOr<std::vector<Group>> ListUnsuccessful(const TaskSelection& selection) override;
  absl::StatusOr<std::vector<Ended>> ReadUnsuccessful(const TaskSelection& selection,
                                                      const Group& group) override;
  absl::Status CommitReruns(const std::vector<std::int64_t>& rerun) override;

 private:
  struct Owing {
    std::shared_ptr<LocalTask> task;
    std::shared_ptr<LocalPool> pool;
    std::shared_ptr<const Route> route;
    std::unique_ptr<FollowUpTicket> ticket;
    Reservation reservation;  // In `pool`. It keeps a pool alive that began to drain while idle.
    Budget::Charge charge;    // So the budget limits how many there are.
  };

  absl::StatusOr<TaskRef> SubmitFollowUp(Request request, const NewTasks& target, Owing& owing);

  absl::StatusOr<TaskRef> SubmitTickOrRerun(Request request, const NewTasks& target);
  // What a follow-up's refusal comes to, which depends on whether a later try is possible.
  absl::Status OnFollowUpRefused(const absl::Status& refusal, const Owing& owing);

  LocalBackend& backend_;
  const BackendContext& context_;
  // These are for the thread that makes ticks and follow-ups.
  std::map<std::string, journal::TickRow> restored_ticks_;  // Each is read once.
  SettledTick ticking_ = {};                                // By the latest `ReadLastTick`.
  std::vector<std::int64_t> left_owing_;  // The next process is to make their follow-ups.
  // The inner maps are by task number.
  std::map<const Route*, std::map<std::int64_t, Owing>> owing_;
  const Route* reading_ = nullptr;  // That of the latest `ReadOwing`.

  Mutex mutex_;
  std::vector<Owing> newly_owing_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace threadmill::service
