#include "service/execution/fork_reader.h"

#include <map>
#include <utility>

#include "service/base/text.h"
#include "service/execution/fork_json.h"

namespace threadmill::service {
namespace {

// The handlers that one fork names.
class TargetFinder {
 public:
  // A `client` that is not empty limits what the fork may name.
  TargetFinder(const Route& parent, std::string client)
      : parent_(parent), client_(std::move(client)), targets_(parent.fork_targets->Get()) {}

  absl::StatusOr<const Route*> Find(const std::string& name) {
    std::shared_ptr<const Route>& route = found_[name];
    if (route) return route.get();
    // A reload may replace the routes at any time.
    while (targets_->routes.contains(name) && !(route = targets_->routes.at(name).lock()) &&
           targets_ != parent_.fork_targets->Get())
      targets_ = parent_.fork_targets->Get();
    RETURN_IF_ERROR(CheckMayName(name, route.get()));
    return route.get();
  }

 private:
  // A named client's input may have taken over the program that forks, and that client can read the
  // children's outputs.
  bool MayRunForClient(const Route& route) const {
    const HandlerConfig& own = parent_.config;
    const auto* const remote = std::get_if<RemoteConfig>(&own.kind);
    const auto client = targets_->clients.find(client_);
    return route.name == parent_.name ||
           (own.function && route.config.function &&
            own.function->app == route.config.function->app) ||
           (remote != nullptr && remote->forks_to.contains(route.name)) ||
           (client != targets_->clients.end() && client->second->MayUse(route.name));
  }

  absl::Status CheckMayName(const std::string& name, const Route* route) const {
    // A worker's token does not allow it to submit tasks.
    const auto* const remote = std::get_if<RemoteConfig>(&parent_.config.kind);
    if (remote != nullptr && targets_->has_tokens && !remote->forks_to.contains(name) &&
        (route == nullptr || route->config.pool != parent_.config.pool)) {
      return Invalid("handler ", Quoted(name), " is neither a function of this remote app nor in ",
                     "its forks_to");
    }
    if (route == nullptr) return Invalid("there is no handler ", Quoted(name));
    if (!client_.empty() && !MayRunForClient(*route)) {
      return Invalid("handler ", name, " is neither of the parent's app nor among the handlers of ",
                     "client ", client_);
    }
    if (route->is_shared == parent_.is_shared) return absl::OkStatus();
    return Invalid("handler ", name, " is in a ", route->is_shared ? "shared" : "local",
                   " pool, and the parent is in a ", route->is_shared ? "local" : "shared", " one");
  }

  const Route& parent_;
  const std::string client_;
  std::shared_ptr<const ForkTargets> targets_;
  std::map<std::string, std::shared_ptr<const Route>> found_;
};

// Each step gets those of the parent's params that its handler declares.
absl::StatusOr<ForkPlan> PlanSteps(const Route& route, const Request& parent,
                                   TargetFinder& targets) {
  ASSIGN_OR_RETURN(const StringMap params, route.Check(parent));
  ForkPlan plan = {.is_steps = true};
  std::string content_type = parent.content_type;
  for (const std::string& handler : std::get<StepsConfig>(route.config.kind).handlers) {
    ASSIGN_OR_RETURN(const Route* const step, targets.Find(handler));
    Request request = {.handler = handler,
                       .payload = plan.tasks.empty() ? parent.payload : "",
                       .params = params,
                       .key = parent.key,
                       .content_type = std::exchange(content_type, step->config.content_type),
                       .timeout = parent.timeout,
                       .priority = parent.priority};
    std::erase_if(request.params,
                  [step](const auto& param) { return !step->config.params.contains(param.first); });
    plan.tasks.push_back({std::move(request)});
  }
  return plan;
}

absl::StatusOr<ForkPlan> ReadPlan(const Route& route, const Request& parent,
                                  const std::string& json, TargetFinder& targets) {
  if (!parent.plan().empty()) return ForkPlan::Decode(parent.plan());
  if (ForksByItself(route, parent)) return PlanSteps(route, parent, targets);
  return ParseFork(json, parent.key);
}

absl::Status CheckPlannedTask(ForkPlan& plan, int position, TargetFinder& targets) {
  PlannedTask& task = plan.tasks[position];
  if (!task.succeeded_as.empty()) return absl::OkStatus();
  Request& request = task.request;
  ASSIGN_OR_RETURN(const Route* const route, targets.Find(request.handler));
  task.output_type = route->config.content_type;
  RETURN_IF_ERROR(CheckNames(request));
  const bool is_then = position == plan.child_count();
  if (is_then && !route->config.is_worker() && !route->config.is_remote()) {
    if (!request.payload.empty())
      return Invalid("handler ", request.handler, " is not a worker, so the children's results ",
                     "are its payload; give it no other");
    request.content_type = kJsonType;
  }
  // Their payloads are not known yet.
  if (is_then || (plan.is_steps && position > 0))
    return route->params.Resolve(request.params).status();
  return route->CheckStored(request);
}

absl::Status CheckDepth(const ForkPlan& plan, const Lineage& parent) {
  if (plan.child_count() > 0 && parent.level >= ForkPlan::kMostLevels)
    return Invalid("its children would be more than ", ForkPlan::kMostLevels, " levels deep");
  if (plan.has_then && parent.then_count >= ForkPlan::kLongestThenChain)
    return Invalid("a chain may have at most ", ForkPlan::kLongestThenChain, " steps of then");
  return absl::OkStatus();
}

absl::StatusOr<ForkPlan> ReadCheckedPlan(const Route& route, const Request& parent,
                                         const std::string& json) {
  TargetFinder targets(route, ForksByItself(route, parent) ? "" : parent.client());
  ASSIGN_OR_RETURN(ForkPlan plan, ReadPlan(route, parent, json, targets));
  RETURN_IF_ERROR(CheckDepth(plan, parent.lineage()));
  for (int i = 0; i < std::ssize(plan.tasks); ++i) {
    if (const absl::Status fits = CheckPlannedTask(plan, i, targets); !fits.ok())
      return Invalid(FieldOfPlannedTask(plan, i), ": ", fits.message());
  }
  plan.key = parent.key;
  plan.payload_limit = route.limits.payload_size;
  plan.output_limit = route.limits.output_size;
  return plan;
}

}  // namespace

absl::StatusOr<ForkPlan> PlanFork(const Route& route, const Request& parent,
                                  const std::string& json) {
  if (std::ssize(json) > route.limits.output_size)
    return Invalid(ForkTooLarge(route.limits.output_size).message);
  absl::StatusOr<ForkPlan> plan = ReadCheckedPlan(route, parent, json);
  if (plan.ok()) return plan;
  return Invalid("the fork is not valid: ", plan.status().message());
}

Failure ForkTooLarge(std::int64_t output_size) {
  return InvalidFork(absl::StrCat("the fork is past limits.output_size, ", output_size, " bytes"));
}

}  // namespace threadmill::service
