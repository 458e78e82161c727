// Running again the tasks in memory that ended without success.
#include <future>
#include <map>
#include <utility>

#include "service/backends/local/local_backend.h"

namespace threadmill::service {
namespace {

// A durable pool answers later, but always does.
absl::StatusOr<MadeTask> AwaitAdmission(const absl::StatusOr<TaskRef>& task) {
  RETURN_IF_ERROR(task.status());
  const auto admitted = std::make_shared<std::promise<void>>();
  if ((*task)->Watch(TaskHandle::Until::kAdmitted, [admitted] { admitted->set_value(); }))
    admitted->get_future().wait();
  RETURN_IF_ERROR((*task)->refusal());
  return MadeTask{(*task)->id(), (*task)->create_time()};
}

absl::StatusOr<TaskRef> SubmitAgain(const LocalTask& task, const Pools& pools, Budget& budget) {
  ASSIGN_OR_RETURN(const auto destination, FindRoute(pools, task.request().handler));
  const std::optional<Request> request = task.CopyRequest();
  if (!request) return RequestNotKept();
  RETURN_IF_ERROR(destination.second->Check(*request).status());
  return destination.first->SubmitIfRoom(AsRerun(*request, task.id()), destination.second, budget);
}

}  // namespace

absl::Status LocalBackend::Rerun(const TaskSelection& selection, bool count_only,
                                 RerunResult& result) {
  Pools pools;
  const auto known = pools_.Get();
  for (const std::weak_ptr<Pool>& weak : *known) {
    if (std::shared_ptr<Pool> pool = weak.lock()) pools.push_back(std::move(pool));
  }
  const TaskListing listing = {selection};
  const std::uint64_t newest = last_number_;
  std::uint64_t last = 0;
  std::map<std::string, absl::Status> full;  // By handler, so that later tasks do not overtake.
  const Lock lock(rerunning_);
  for (auto batch = FindNext(listing, last); !batch.empty() && batch.front()->number() <= newest;
       batch = FindNext(listing, last)) {
    for (const std::shared_ptr<LocalTask>& task : batch) {
      if (task->number() > newest || task->state() <= TaskState::kSucceeded || task->was_rerun)
        continue;
      if (count_only) {
        task->has_request() ? static_cast<void>(++result.count)
                            : result.Refuse(RequestNotKept(), 1);
        continue;
      }
      absl::Status& no_room = full[task->request().handler];
      const absl::StatusOr<MadeTask> made =
          no_room.ok() ? AwaitAdmission(SubmitAgain(*task, pools, context_.budget)) : no_room;
      if (absl::IsResourceExhausted(made.status())) no_room = made.status();
      task->was_rerun = made.ok() || IsUnsafeToRepeat(made.status());
      result.Add(made);
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::optional<Request>> LocalBackend::FindRequest(const std::string& id) {
  const absl::StatusOr<TaskRef> task = Find(id, TaskHandle::Until::kKnown);
  return task.ok() ? static_cast<const LocalTask&>(**task).CopyRequest() : std::nullopt;
}

}  // namespace threadmill::service
