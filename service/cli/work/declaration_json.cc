#include "service/cli/work/declaration_json.h"

#include <utility>

#include <nlohmann/json.hpp>

namespace threadmill::service::work {
namespace {

// It keeps a function's arguments in their order.
using Json = nlohmann::ordered_json;

std::string AsText(const Json& declaration) {
  return declaration.dump(-1, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace);
}

}  // namespace

std::string DeclarationJson(const std::string& name, const HandlerConfig& handler) {
  Json entry = {{"name", name}, {"content_type", handler.content_type}};
  for (const auto& [param_name, param] : handler.params) {
    Json& declared = entry["params"][param_name];
    declared = {{"pattern", param.pattern}, {"allow_leading_dash", param.allow_leading_dash}};
    if (param.default_value) declared["default"] = *param.default_value;
  }
  if (const auto* worker = std::get_if<WorkerConfig>(&handler.kind); worker == nullptr) {
    entry["takes_files"] = true;
  } else if (worker->batch_size > 0) {
    entry["batch"]["size"] = worker->batch_size;
    if (worker->batch_wait > Duration())
      entry["batch"]["wait"] = FormatDuration(worker->batch_wait);
  }
  return AsText({{"handlers", Json::array({entry})}});
}

std::string DeclarationJson(const Declaration& declaration) {
  Json handlers = Json::array();
  for (const auto& [name, function] : declaration.functions) {
    Json& entry = handlers.emplace_back(Json::parse(function.settings));
    entry["name"] = name;
    entry.erase("takes_files");  // The local protocol has each payload within a line.
    if (!function.description.empty()) entry["description"] = function.description;
    if (!function.input_schema.empty()) entry["input_schema"] = Json::parse(function.input_schema);
    if (!function.output_schema.empty())
      entry["output_schema"] = Json::parse(function.output_schema);
  }
  Json schedules = Json::array();
  for (const auto& [name, json] : declaration.schedules)
    schedules.emplace_back(Json::parse(json))["name"] = name;
  return AsText({{"handlers", std::move(handlers)}, {"schedules", std::move(schedules)}});
}

}  // namespace threadmill::service::work
