#include "service/pools/task_router.h"

#include <utility>

namespace threadmill::service {

namespace {

absl::Status Normalize(Request& request) {
  if (request.handler.empty()) request.handler = kDefaultName;
  return CheckNames(request);
}

}  // namespace

absl::Status TaskRouter::PayloadRule::Check(std::int64_t size) const {
  const std::int64_t limit = takes_file ? limits.stream_size : limits.payload_size;
  if (size <= limit) return absl::OkStatus();
  return PayloadTooLarge(absl::StrCat("is at least ", size, " bytes, past limits.",
                                      takes_file ? "stream_size" : "payload_size", ", ", limit));
}

TaskRouter::PayloadRule TaskRouter::RuleOf(const ConfigSnapshot::Destination& destination) const {
  return {destination.backend == &context_.local && destination.route->handler->takes_files(),
          destination.route->limits};
}

absl::StatusOr<TaskRouter::PayloadRule> TaskRouter::CheckAhead(Request& request) const {
  RETURN_IF_ERROR(Normalize(request));
  const std::shared_ptr<const ConfigSnapshot> snapshot = pools_.snapshot();
  ASSIGN_OR_RETURN(const auto* destination, snapshot->FindHandler(request.handler));
  absl::Status fit = destination->route->Check(request).status();
  if (!fit.ok() && FieldOf(fit) != "payload") return fit;
  // A repeat is answered even by a pool that is full or shut down.
  if (!request.request_id.empty()) return RuleOf(*destination);
  Pool& pool = *destination->pool;
  if (!request.wait && pool.stores_for_later()) return RuleOf(*destination);
  if (!pool.is_running()) return pool.CountRefusal(PoolShutDown(pool.name()));
  // A shared pool's figures may be old, and a delayed task needs no room yet.
  if (!pool.config()->shared && request.delay == Duration()) {
    const Verdict verdict = pool.Assess(*destination->route, request.key, context_.budget);
    if (verdict.kind() == Verdict::Kind::kRefused) return pool.CountRefusal(verdict.refusal);
  }
  return RuleOf(*destination);
}

absl::StatusOr<TaskRef> TaskRouter::Submit(Request&& request) const {
  RETURN_IF_ERROR(Normalize(request));
  if (request.request_id.empty()) return SubmitToCurrent(request);

  // A repeat is answered even where a new task is refused. Either backend may have the task of a
  // handler that has since been removed.
  const std::shared_ptr<const ConfigSnapshot> snapshot = pools_.snapshot();
  const auto found = snapshot->handlers.find(request.handler);
  const Backend* const backend =
      found == snapshot->handlers.end() ? nullptr : found->second.backend;
  if (backend == nullptr || backend == &context_.local) {
    absl::StatusOr<TaskRef> repeat = context_.local.FindRepeat(request, absl::NotFoundError(""));
    if (!absl::IsNotFound(repeat.status())) return repeat;
  }
  absl::StatusOr<TaskRef> task = SubmitToCurrent(request);
  if (task.ok() || backend == &context_.local || context_.durable == nullptr) return task;
  return context_.durable->FindRepeat(request, task.status());
}

absl::StatusOr<TaskRef> TaskRouter::SubmitToCurrent(Request& request) const {
  std::shared_ptr<const ConfigSnapshot> snapshot = pools_.snapshot();
  absl::StatusOr<TaskRef> task = SubmitNew(request, *snapshot);
  // A reload may just have moved the handler, and shut its old pool down.
  while (!task.ok() && ReasonOf(task.status()) == Reason::kPoolShutDown &&
         snapshot != pools_.snapshot()) {
    snapshot = pools_.snapshot();
    task = SubmitNew(request, *snapshot);
  }
  return task;
}

absl::StatusOr<TaskRef> TaskRouter::SubmitNew(Request& request,
                                              const ConfigSnapshot& snapshot) const {
  ASSIGN_OR_RETURN(const auto* destination, snapshot.FindHandler(request.handler));
  const Route& route = *destination->route;
  if (request.payload_file && !RuleOf(*destination).takes_file) {
    return InvalidPayload("came as a file, which the handler no longer takes; send it again");
  }
  if (!request.streamed && std::ssize(request.payload) > route.limits.payload_size) {
    return PayloadTooLarge(absl::StrCat("is ", request.payload.size(),
                                        " bytes, past limits.payload_size, ",
                                        route.limits.payload_size));
  }
  RETURN_IF_ERROR(route.Check(request).status());
  ASSIGN_OR_RETURN(Budget::Charge charge,
                   context_.budget.Admit(request.size(), route.limits, request.client()));
  return destination->pool->Submit(request, destination->route, std::move(charge));
}

Backend& TaskRouter::OwnerOf(const std::string& id) const {
  return context_.durable && context_.durable->Owns(id) ? *context_.durable : context_.local;
}

absl::StatusOr<std::int64_t> TaskRouter::ApplyToAll(BulkAction action,
                                                    const TaskSelection& selection,
                                                    bool count_only) const {
  std::int64_t total = 0;
  for (Backend* backend : BackendsOf(selection.pool)) {
    // Parents go first. Otherwise one could fail as CHILD_FAILED before its own cancel came.
    if (action == BulkAction::kCancel && !count_only) {
      ASSIGN_OR_RETURN(const std::int64_t parents,
                       backend->ApplyToAll(action, selection.WaitingParents(), count_only));
      total += parents;
    }
    ASSIGN_OR_RETURN(const std::int64_t count, backend->ApplyToAll(action, selection, count_only));
    total += count;
  }
  if (action == BulkAction::kWake && !count_only && selection.ids.empty()) ProbeNow(selection);
  return total;
}

absl::StatusOr<RerunResult> TaskRouter::Rerun(const TaskSelection& selection,
                                              bool count_only) const {
  RerunResult result;
  for (Backend* backend : BackendsOf(selection.pool))
    RETURN_IF_ERROR(backend->Rerun(selection, count_only, result));
  return result;
}

// Whoever wakes a handler's tasks believes that its backend is back.
void TaskRouter::ProbeNow(const TaskSelection& selection) const {
  const std::shared_ptr<const ConfigSnapshot> snapshot = pools_.snapshot();
  for (const auto& [name, destination] : snapshot->handlers) {
    const Route& route = *destination.route;
    const bool matches = (selection.handler.empty() || selection.handler == name) &&
                         (selection.pool.empty() || selection.pool == route.config.pool);
    if (matches && route.gate->ProbeNow(context_.clock.Now()))
      destination.pool->OnGateChanged(route);
  }
}

// Work on a local pool goes on while the database is down.
std::vector<Backend*> TaskRouter::BackendsOf(const std::string& pool) const {
  const std::shared_ptr<const ConfigSnapshot> snapshot = pools_.snapshot();
  const auto found = snapshot->config.pools.find(pool);
  const bool is_local = found != snapshot->config.pools.end() && !found->second.shared;
  if (context_.durable == nullptr || is_local) return {&context_.local};
  return {&context_.local, context_.durable};
}

}  // namespace threadmill::service
