#include "service/jobs/reruns.h"

#include <map>
#include <utility>

namespace threadmill::service {
namespace {

// The request that runs a task again, at once and for no caller or parent.
Request AsRerun(JobStore::Ended& ended) {
  Request request = std::move(ended.request);
  request.request_id.clear();
  request.delay = {};
  request.wait = request.cancel_on_leave = false;
  request.origin =
      std::make_shared<Origin>(Origin{.rerun_of = ended.task->id(),
                                      .lineage = {.plan_size = request.lineage().plan_size,
                                                  .results_size = request.lineage().results_size}});
  return request;
}

// Reruns the group's next batch, and takes that off the group. Sets `refusal` to one that the
// handler's later tasks would meet too.
absl::Status RerunBatch(const TaskSelection& selection, JobStore::Group& group,
                        JobStore::NewTasks tasks, JobStore& store, absl::Status& refusal,
                        RerunResult& result) {
  ASSIGN_OR_RETURN(std::vector<JobStore::Ended> batch, store.ReadUnsuccessful(selection, group));
  group.count = batch.empty() ? 0 : group.count - std::ssize(batch);
  std::vector<std::int64_t> offered;
  for (JobStore::Ended& ended : batch) {
    group.first = ended.number + 1;
    if (const absl::Status fits = tasks.route->CheckStored(ended.request); !fits.ok()) {
      result.Refuse(fits, 1);
      continue;
    }
    offered.push_back(ended.number);
    tasks.requests.push_back(AsRerun(ended));
  }
  ASSIGN_OR_RETURN(const JobStore::Made made, store.Insert(std::move(tasks)));
  std::vector<std::int64_t> rerun;
  for (std::size_t i = 0; i < made.size(); ++i) {
    const absl::Status& status = made[i].status();
    if (status.ok() || IsUnsafeToRepeat(status)) rerun.push_back(offered[i]);
    if (ReasonOf(status) != Reason::kKeyFull && !absl::IsInvalidArgument(status))
      refusal.Update(status);
  }
  RETURN_IF_ERROR(store.CommitReruns(rerun));
  for (const absl::StatusOr<MadeTask>& task : made) result.Add(task);
  return absl::OkStatus();
}

}  // namespace

absl::Status RerunUnsuccessful(TaskSelection selection, bool count_only, const Pools& pools,
                               JobStore& store, RerunResult& result) {
  // The rerun of a parent runs its children again, so they would run twice.
  selection.lacks_parent = selection.ids.empty() && selection.parent_id.empty();
  ASSIGN_OR_RETURN(std::vector<JobStore::Group> groups, store.ListUnsuccessful(selection));
  std::map<std::string, absl::Status> refusals;  // By handler, so that later tasks do not overtake.
  for (JobStore::Group& group : groups) {
    if (!group.has_requests) {
      result.Refuse(RequestNotKept(), group.count);
    } else if (count_only) {
      result.count += group.count;
    } else {
      const auto target = FindRoute(pools, group.handler);
      absl::Status& refusal = refusals[group.handler];
      refusal.Update(target.status());
      while (group.count > 0 && refusal.ok()) {
        RETURN_IF_ERROR(
            RerunBatch(selection, group, {target->first, target->second}, store, refusal, result));
      }
      if (group.count > 0) result.Refuse(refusal, group.count);
    }
  }
  return absl::OkStatus();
}

}  // namespace threadmill::service
