// Checks requests, and passes each to the backend that it is for.
#pragma once

#include <functional>
#include <string>

#include "service/pools/pool_registry.h"

namespace threadmill::service {

// Returns false if there is no room for the task, which then begins the next page.
using TaskVisitor = std::function<bool(const TaskHandle&)>;

// Thread-safe, and it blocks only where `Backend` does. A task may yet be refused, so watch it
// until it is admitted.
class TaskRouter {
 public:
  explicit TaskRouter(const PoolRegistry& pools) : pools_(pools), context_(pools.context()) {}

  // Checks the request and makes it a task, or finds the task that it repeats. Then `Start` it.
  absl::StatusOr<TaskRef> Submit(Request&& request) const;
  // What the rest of a payload may be.
  struct PayloadRule {
    // OK for one of that size.
    absl::Status Check(std::int64_t size) const;

    bool takes_file;
    Limits limits;
  };

  // Refuses what `Submit` would as things stand, whatever the payload.
  absl::StatusOr<PayloadRule> CheckAhead(Request& request) const;

  // As in `Backend`.
  absl::StatusOr<TaskRef> Find(const std::string& id, TaskHandle::Until until,
                               const std::string& caller = {}) const {
    return OwnerOf(id).Find(id, until, caller);
  }
  absl::StatusOr<TaskRef> Cancel(const std::string& id, const std::string& caller = {}) const {
    return OwnerOf(id).Cancel(id, caller);
  }
  absl::StatusOr<std::int64_t> ApplyToAll(BulkAction action, const TaskSelection& selection,
                                          bool count_only) const;
  absl::StatusOr<RerunResult> Rerun(const TaskSelection& selection, bool count_only) const;
  absl::StatusOr<std::optional<Request>> FindRequest(const std::string& id) const {
    return OwnerOf(id).FindRequest(id);
  }

  // Visits the tasks that match, in order, from where `page_token` left off. Returns the next
  // token, or nothing at the end. It blocks.
  absl::StatusOr<std::string> List(const TaskListing& listing, const std::string& page_token,
                                   const TaskVisitor& visit) const;

 private:
  Backend& OwnerOf(const std::string& id) const;
  PayloadRule RuleOf(const ConfigSnapshot::Destination& destination) const;
  std::vector<Backend*> BackendsOf(const std::string& pool) const;
  void ProbeNow(const TaskSelection& selection) const;
  absl::StatusOr<TaskRef> SubmitToCurrent(Request& request) const;
  absl::StatusOr<TaskRef> SubmitNew(Request& request, const ConfigSnapshot& snapshot) const;

  const PoolRegistry& pools_;
  const PoolsContext& context_;
};

}  // namespace threadmill::service
