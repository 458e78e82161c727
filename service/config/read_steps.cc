// Handlers that run other handlers in turn.
#include <algorithm>

#include "service/base/text.h"
#include "service/config/sections.h"

namespace threadmill::service {
namespace {

void CheckStep(const Node& step, const HandlerConfig& parent, const Config& config) {
  const auto found = config.handlers.find(step.text);
  if (found == config.handlers.end())
    step.Fail("names handler ", Quoted(step.text), ", but the handlers are ",
              JoinKeys(config.handlers));
  const HandlerConfig& handler = found->second;
  if (config.pools.at(handler.pool).shared != config.pools.at(parent.pool).shared) {
    step.Fail("is in pool ", handler.pool, " and its steps handler is in pool ", parent.pool,
              ", but only one of those is shared; give the steps handler another pool");
  }
  for (const auto& [name, param] : handler.params) {
    if (!param.default_value && !parent.params.contains(name))
      step.Fail("needs param ", name, "; add it to the params of the steps handler");
  }
}

// `seen` has the handlers that have been searched already.
bool StepsLeadTo(const std::string& from, const std::string& target, const Config& config,
                 std::set<std::string>& seen) {
  const auto* const steps = std::get_if<StepsConfig>(&config.handlers.at(from).kind);
  if (steps == nullptr || !seen.insert(from).second) return false;
  return std::ranges::any_of(steps->handlers, [&](const std::string& step) {
    return step == target || StepsLeadTo(step, target, config, seen);
  });
}

}  // namespace

StepsConfig ReadSteps(const Section& handler) {
  for (const char* key : {"timeout", "retry", "breaker"}) {
    if (const Node* value = handler[key])
      value->Fail("cannot go with steps; set it on the handler of each step");
  }
  StepsConfig steps;
  for (const Node& step : handler["steps"]->AsList()) steps.handlers.push_back(step.AsText());
  if (steps.handlers.empty()) handler["steps"]->Fail("is empty; list the handlers to run in turn");
  return steps;
}

std::set<std::string> HandlersServingClients(const Config& config) {
  std::set<std::string> serving;
  std::vector<std::string> next;
  for (const auto& [name, handler] : config.handlers) {
    if (config.auth.IsOpenToClients(name)) next.push_back(name);
  }
  while (!next.empty()) {
    const auto handler = config.handlers.find(next.back());
    next.pop_back();
    if (handler == config.handlers.end() || !serving.insert(handler->first).second) continue;
    if (const auto* const steps = std::get_if<StepsConfig>(&handler->second.kind))
      next.insert(next.end(), steps->handlers.begin(), steps->handlers.end());
  }
  return serving;
}

void CompleteSteps(const Node& handlers, Config& config) {
  std::vector<const Node*> with_steps;
  for (const Node& node : handlers.AsMap()) {
    const Node* const steps = node.Find("steps");
    if (steps == nullptr) continue;
    for (const Node& step : steps->AsList()) CheckStep(step, config.handlers.at(node.key), config);
    with_steps.push_back(&node);
  }
  for (const Node* node : with_steps) {
    if (std::set<std::string> seen; StepsLeadTo(node->key, node->key, config, seen))
      node->Fail("has steps that lead back to it, and would never stop");
  }
  // Its output is that of its last step, which may have steps too.
  for (const Node* node : with_steps) {
    std::string last = node->key;
    const auto has_type = [&last](const Node* other) {
      return other->key == last && other->Find("content_type") != nullptr;
    };
    while (const auto* steps = std::get_if<StepsConfig>(&config.handlers.at(last).kind)) {
      if (std::ranges::any_of(with_steps, has_type)) break;
      last = steps->handlers.back();
    }
    config.handlers.at(node->key).content_type = config.handlers.at(last).content_type;
  }
}

}  // namespace threadmill::service
