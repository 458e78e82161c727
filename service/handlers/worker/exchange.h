// Gives attempts to one borrowed worker, and acts on what it says.

#pragma once

#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "service/handlers/worker/protocol.h"
#include "service/handlers/worker/worker_pool.h"

namespace threadmill::service {

// One thread's attempts that no worker holds at the moment.
struct UnsentAttempts {
  struct Entry {
    const Attempt* attempt;
    int reruns = 0;
  };

  // Those that a worker held when it failed. Each runs by itself, before the rest.
  std::list<Entry> alone = {};
  std::list<Entry> together = {};
};

// It lasts for one batch, or for as long as a concurrent worker holds any attempt. Each attempt
// that it takes from `unsent` or `source` is finished, or goes back to `unsent`.
class WorkerExchange {
 public:
  WorkerExchange(WorkerPool::Loan& loan, const WorkerVersion& version, SlotGroup& source,
                 UnsentAttempts& unsent);
  WorkerExchange(const WorkerExchange&) = delete;
  WorkerExchange& operator=(const WorkerExchange&) = delete;
  ~WorkerExchange();

  void Run();

 private:
  // An attempt that the worker owes a final line.
  struct Held {
    Held(UnsentAttempts::Entry from, std::uint64_t request_offset, const EventFd& wake_up)
        : entry(from),
          offset(request_offset),
          grace(*from.attempt),
          on_stop(from.attempt->stop, [&wake_up] { wake_up.Set(); }) {}

    const UnsentAttempts::Entry entry;
    const std::uint64_t offset;
    GracePeriod grace;
    std::optional<Failure> failure;  // It fails with this, whatever its final line says.
    std::stop_callback<std::function<void()>> on_stop;
  };

  absl::Status Converse();
  // Takes attempts from the source, and sends those that may go. Returns when to look again.
  Deadline SendMore();
  Deadline SendBatch();
  std::int64_t CountRoom() const;
  // False if it was stopped meanwhile, and so is finished instead.
  bool Hold(UnsentAttempts::Entry entry, std::uint64_t offset);

  absl::Status OnLine(std::string_view text);
  absl::Status OnStrayLine(const WorkerLine& line, std::string_view text);
  void FailEarly(Held& held, Failure failure);
  void SendCancel(const Held& held);
  // Starts and checks the grace periods. Returns when the first ends, or an error if one has.
  absl::StatusOr<Deadline> CheckStops();

  // Ends the worker, and decides what becomes of each attempt that it held.
  absl::Status OnFault(const absl::Status& fault);
  Failure Explain(const absl::Status& fault, const ExitStatus& exit) const;
  std::unique_ptr<Held> Release(const std::string& id);

  WorkerPool::Loan& loan_;
  WorkerProcess& worker_;
  const WorkerVersion& version_;
  const WorkerConfig& config_;
  SlotGroup& source_;
  UnsentAttempts& unsent_;
  std::int64_t& sent_;
  const bool is_alone_;
  std::list<UnsentAttempts::Entry>& queue_;
  const Limits limits_;
  const Deadline batch_deadline_;
  absl::flat_hash_map<std::string, std::unique_ptr<Held>> held_;  // By task id.
  bool is_retiring_ = false;
  bool has_room_ = false;
  bool any_stopping_ = false;
};

}  // namespace threadmill::service
