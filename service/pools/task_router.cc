#include "service/pools/task_router.h"

#include <utility>

#include "service/base/text.h"

namespace threadmill::service {

absl::StatusOr<TaskRef> TaskRouter::Submit(Request request) const {
  if (request.handler.empty()) request.handler = kDefaultName;
  if (request.request_id.size() > Request::kMaxIdSize) {
    return Invalid("request_id is ", request.request_id.size(), " bytes; the most is ",
                   Request::kMaxIdSize);
  }
  const bool may_repeat = !request.request_id.empty();
  if (may_repeat) {
    absl::StatusOr<TaskRef> repeat = context_.memory.FindRepeat(request, absl::NotFoundError(""));
    if (!absl::IsNotFound(repeat.status())) return repeat;
  }
  std::shared_ptr<const ConfigSnapshot> snapshot = pools_.snapshot();
  absl::StatusOr<TaskRef> task = SubmitNew(request, *snapshot);
  // A reload may just have moved the handler, and shut its old pool down.
  while (!task.ok() && ReasonOf(task.status()) == Reason::kPoolShutDown &&
         snapshot != pools_.snapshot()) {
    snapshot = pools_.snapshot();
    task = SubmitNew(request, *snapshot);
  }
  if (task.ok() || !may_repeat || context_.durable == nullptr) return task;

  // A repeat is answered even where a new task is refused. A memory pool does not ask the database.
  const auto found = snapshot->handlers.find(request.handler);
  if (found != snapshot->handlers.end() && found->second.backend != context_.durable) return task;
  return context_.durable->FindRepeat(request, task.status());
}

absl::StatusOr<TaskRef> TaskRouter::SubmitNew(Request& request,
                                              const ConfigSnapshot& snapshot) const {
  const auto found = snapshot.handlers.find(request.handler);
  if (found == snapshot.handlers.end()) {
    return Refuse(Reason::kUnknownHandler, "there is no handler ", Quoted(request.handler),
                  "; the handlers are ", JoinKeys(snapshot.handlers));
  }
  const Route& route = *found->second.route;
  if (std::ssize(request.payload) > route.limits.payload_size) {
    return InvalidPayload("is ", request.payload.size(), " bytes, past limits.payload_size, ",
                          route.limits.payload_size);
  }
  RETURN_IF_ERROR(route.Check(request).status());
  ASSIGN_OR_RETURN(Budget::Charge charge, context_.budget.Admit(request.size(), route.limits));
  return found->second.pool->Submit(request, found->second.route, std::move(charge));
}

Backend& TaskRouter::OwnerOf(const std::string& id) const {
  return context_.durable && context_.durable->Owns(id) ? *context_.durable : context_.memory;
}

absl::StatusOr<std::string> TaskRouter::List(const TaskFilter& filter,
                                             const std::string& page_token,
                                             const TaskVisitor& visit) const {
  // A memory pool can be listed while the database is down.
  const std::shared_ptr<const ConfigSnapshot> snapshot = pools_.snapshot();
  const auto pool = snapshot->config.pools.find(filter.pool);
  const bool in_memory = pool != snapshot->config.pools.end() && !pool->second.durable;
  std::vector<Backend*> backends = {&context_.memory};
  if (context_.durable != nullptr && !in_memory) backends.push_back(context_.durable);
  return ListTasks(backends, filter, page_token, visit);
}

}  // namespace threadmill::service
