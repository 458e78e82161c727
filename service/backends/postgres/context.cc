#include "service/backends/postgres/context.h"

#include <utility>

#include "service/execution/task_log.h"

namespace threadmill::service::postgres {

std::vector<std::shared_ptr<const Route>> Replica::DurableRoutes() const {
  std::vector<std::shared_ptr<const Route>> found;
  for (const std::shared_ptr<Pool>& pool : pools) {
    if (!pool->config()->durable) continue;
    const std::shared_ptr<const Pool::Routes> routes = pool->routes();
    for (const auto& [name, route] : *routes) found.push_back(route);
  }
  return found;
}

std::shared_ptr<HandlerCounters> Replica::CountersOf(const TaskRow& task) const {
  const auto found = FindRoute(pools, task.request.handler);
  return found.ok() && found->first->name() == task.pool ? found->second->counters : nullptr;
}

void RecordEnd(TaskRow task, HandlerCounters* counters, Hint& hint) {
  const TaskHandle::Snapshot& snapshot = task.snapshot;
  if (counters != nullptr) ++counters->ended(snapshot.state);
  if (snapshot.failure)
    LogUnsuccessful(task.key.ToId(), task.request, snapshot.state, *snapshot.failure);
  if (task.lacks_result) return hint.ended.push_back(task.key.number);
  hint.results.push_back(std::make_shared<TaskRow>(std::move(task)));
}

void Context::AnnounceChanged(std::vector<TaskRow> tasks) const {
  const std::shared_ptr<const Replica> current = replica.Get();
  Hint hint;
  for (TaskRow& task : tasks) {
    if (task.snapshot.due_time) hint.alarm = Clock::now();
    if (task.snapshot.state == TaskState::kQueued) hint.queued.insert(task.pool);
    if (task.snapshot.state == TaskState::kRunning) hint.cancel_requested = true;
    if (!IsFinal(task.snapshot.state)) continue;
    const std::shared_ptr<HandlerCounters> counters = current->CountersOf(task);
    task.lacks_result = true;
    RecordEnd(std::move(task), counters.get(), hint);
  }
  if (!tasks.empty()) announce(std::move(hint));
}

}  // namespace threadmill::service::postgres
