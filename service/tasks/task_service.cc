#include "service/tasks/task_service.h"

#include <utility>

#include "absl/hash/hash.h"
#include "service/base/status.h"
#include "service/base/text.h"

namespace threadmill::service {
namespace {

// Equal for a request and its repeat, which may differ in `wait`.
std::size_t Fingerprint(const Request& request) {
  return absl::HashOf(request.handler, request.payload, request.params, request.timeout.count(),
                      request.queue_timeout.count(), request.priority, request.delay.count());
}

absl::StatusOr<std::shared_ptr<const Route>> FindRoute(const Layout& layout,
                                                       const std::string& name) {
  const auto found = layout.routes.find(name);
  if (found != layout.routes.end()) return found->second;
  return Refuse(Reason::kUnknownHandler, "there is no handler ", Quoted(name),
                "; the handlers are ", JoinKeys(layout.routes));
}

absl::Status Check(const Request& request, const Route& route) {
  if (std::ssize(request.payload) > route.limits.payload_size) {
    return Invalid("payload is ", request.payload.size(), " bytes, past limits.payload_size, ",
                   route.limits.payload_size);
  }
  ASSIGN_OR_RETURN(const StringMap params, route.params.Resolve(request.params));
  return route.handler->Check(request.payload, params);
}

}  // namespace

absl::StatusOr<std::unique_ptr<TaskService>> TaskService::Create(const Config& config,
                                                                 const StoreOpener& open_store) {
  ASSIGN_OR_RETURN(auto timers, TimerQueue::Create("timers"));
  // It queues at most the handlers that reloads have replaced.
  ASSIGN_OR_RETURN(auto janitor, ThreadPoolExecutor::Create({.core_size = 0,
                                                             .max_size = 1,
                                                             .keep_alive = Duration(),
                                                             .queue_capacity = kUnbounded,
                                                             .name = "janitor"}));
  std::unique_ptr<TaskService> service(new TaskService(std::move(timers), std::move(janitor)));
  RETURN_IF_ERROR(service->Apply(config));
  if (config.postgres) {
    ASSIGN_OR_RETURN(service->store_, open_store(*config.postgres, service->control_));
    RETURN_IF_ERROR(service->store_->FeedPools());
  }
  return service;
}

TaskService::TaskService(std::unique_ptr<TimerQueue> timers,
                         std::unique_ptr<ThreadPoolExecutor> janitor)
    : timers_(std::move(timers)), table_(*timers_), control_(std::move(janitor)) {}

TaskService::~TaskService() {
  control_.Shutdown("", /*now=*/true).IgnoreError();
  for (const std::shared_ptr<Pool>& pool : control_.All()) pool->AwaitTermination();
  store_.reset();
  table_.SetRetention({.count = 0});  // Leaves the table no reason to set another timer.
  timers_.reset();
}

absl::Status TaskService::Apply(const Config& config) {
  RETURN_IF_ERROR(control_.Apply(config));
  table_.SetRetention(config.retention);
  return store_ ? store_->FeedPools() : absl::OkStatus();
}

absl::StatusOr<TaskService::Handle> TaskService::Submit(Request request) {
  if (request.handler.empty()) request.handler = kDefaultName;
  if (request.request_id.size() > Request::kMaxIdSize) {
    return Invalid("request_id is ", request.request_id.size(), " bytes; the most is ",
                   Request::kMaxIdSize);
  }
  std::size_t fingerprint = 0;
  if (!request.request_id.empty()) {
    fingerprint = Fingerprint(request);
    auto repeat = table_.FindRepeat(request.request_id, fingerprint);
    if (!repeat.ok() || *repeat != nullptr) return repeat;
  }
  std::shared_ptr<const Layout> layout = control_.layout();
  auto found = FindRoute(*layout, request.handler);
  if (store_ && (!found.ok() || (*found)->pool->durable())) {
    return SubmitToStore(std::move(request), std::move(found));
  }
  ASSIGN_OR_RETURN(auto route, std::move(found));
  RETURN_IF_ERROR(Check(request, *route));
  ASSIGN_OR_RETURN(Budget::Charge charge, budget_.Admit(request.size(), route->limits));
  auto job = std::make_shared<Job>(std::move(request), std::move(layout), std::move(route),
                                   std::move(charge), table_, *timers_);
  auto repeat = table_.Add(job, fingerprint);
  if (!repeat.ok() || *repeat != nullptr) return repeat;
  return job;
}

// Only the store can tell a repeat, which is answered even where a new task would be refused.
absl::StatusOr<TaskService::Handle> TaskService::SubmitToStore(
    Request request, absl::StatusOr<std::shared_ptr<const Route>> route) {
  absl::Status fit = route.ok() ? Check(request, **route) : route.status();
  if (!fit.ok() && request.request_id.empty()) return fit;
  ASSIGN_OR_RETURN(Budget::Charge charge,
                   budget_.Admit(request.size(), control_.layout()->config.limits));
  if (!fit.ok()) return store_->FindRepeat(std::move(request), fit, std::move(charge));
  return store_->Submit(std::move(request), *std::move(route), std::move(charge));
}

absl::StatusOr<TaskService::Handle> TaskService::Find(const std::string& id,
                                                      TaskHandle::Until until) {
  if (store_ && store_->Owns(id)) return store_->Find(id, until);
  return table_.Find(id);
}

absl::StatusOr<TaskService::Handle> TaskService::Cancel(const std::string& id) {
  if (store_ && store_->Owns(id)) return store_->Cancel(id);
  ASSIGN_OR_RETURN(std::shared_ptr<Job> job, table_.Find(id));
  job->Stop(Job::Cause::kCancelled);
  return job;
}

absl::StatusOr<std::string> TaskService::List(const TaskFilter& filter,
                                              const std::string& page_token,
                                              const TaskVisitor& visit) {
  // A memory pool can be listed while the store is down.
  const std::shared_ptr<const Layout> layout = control_.layout();
  const auto pool = layout->pools.find(filter.pool);
  const bool in_memory = pool != layout->pools.end() && !pool->second->durable();
  return ListTasks(table_, in_memory ? nullptr : store_.get(), filter, page_token, visit);
}

}  // namespace threadmill::service
