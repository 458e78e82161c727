#include "service/config/declaration.h"

#include <nlohmann/json.hpp>

#include "service/base/status.h"
#include "service/base/text.h"

namespace threadmill::service {
namespace {

// It keeps a function's arguments in their order.
using OrderedJson = nlohmann::ordered_json;

// Writing JSON recurses, so deeper values could exhaust the stack.
constexpr int kDeepestDeclaration = 128;

// Takes a member out of `object`. It is null if there is none.
OrderedJson TakeMember(OrderedJson& object, const char* key) {
  OrderedJson value = std::move(object[key]);
  object.erase(key);
  return value;
}

std::string JsonOrEmpty(const OrderedJson& value) { return value.is_null() ? "" : value.dump(); }

// The entries of `list` by their `name`, which is taken out of each.
absl::StatusOr<std::map<std::string, OrderedJson>> ByName(OrderedJson list, const char* key) {
  if (!list.is_array() && !list.is_null()) return Invalid("declared ", key, " that are not a list");
  std::map<std::string, OrderedJson> entries;
  for (OrderedJson& entry : list) {
    const OrderedJson name = entry.is_object() ? TakeMember(entry, "name") : OrderedJson();
    if (!name.is_string()) return Invalid("declared one of its ", key, " without a name");
    if (!entries.emplace(name, std::move(entry)).second)
      return Invalid("declared two ", key, " named ", Quoted(name.get<std::string>()));
  }
  return entries;
}

}  // namespace

absl::StatusOr<std::shared_ptr<const Declaration>> Declaration::Parse(std::string_view first_line) {
  bool is_too_deep = false;
  const auto is_kept = [&is_too_deep](int depth, OrderedJson::parse_event_t, const OrderedJson&) {
    is_too_deep |= depth > kDeepestDeclaration;
    return !is_too_deep;
  };
  OrderedJson line = OrderedJson::parse(first_line, is_kept, /*allow_exceptions=*/false);
  if (is_too_deep) return Invalid("nested its first line past ", kDeepestDeclaration, " levels");
  if (!line.is_object()) return Invalid("sent a first line that is not valid JSON");
  if (!line.contains("handlers"))
    return Invalid("is not an app: its first line declares no handlers");

  auto declaration = std::make_shared<Declaration>();
  ASSIGN_OR_RETURN(auto functions, ByName(TakeMember(line, "handlers"), "handlers"));
  for (auto& [name, entry] : functions) {
    DeclaredFunction& function = declaration->functions[name];
    if (const OrderedJson text = TakeMember(entry, "description"); text.is_string())
      function.description = text;
    function.input_schema = JsonOrEmpty(TakeMember(entry, "input_schema"));
    function.output_schema = JsonOrEmpty(TakeMember(entry, "output_schema"));
    function.takes_files = TakeMember(entry, "takes_files") == true;
    function.settings = entry.dump();
  }
  ASSIGN_OR_RETURN(const auto schedules, ByName(TakeMember(line, "schedules"), "schedules"));
  for (const auto& [name, entry] : schedules) declaration->schedules[name] = entry.dump();
  declaration->concurrency = JsonOrEmpty(TakeMember(line, "concurrency"));
  return declaration;
}

}  // namespace threadmill::service
