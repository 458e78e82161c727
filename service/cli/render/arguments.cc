#include "service/cli/render/arguments.h"

#include <algorithm>
#include <vector>

#include <nlohmann/json.hpp>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "service/cli/render/console.h"

namespace threadmill::service {
namespace {

using Schema = nlohmann::ordered_json;

// Null unless `schema` is an object with that member.
const Schema& MemberOf(const Schema& schema, const char* key) {
  static const Schema kNull;
  return schema.contains(key) ? schema[key] : kNull;
}

std::string TextOf(const Schema& value) {
  return value.is_string() ? value.get<std::string>() : value.dump();
}

// The server limits a schema's depth.
std::string DescribeType(const Schema& schema) {  // NOLINT(misc-no-recursion)
  if (const Schema& reference = MemberOf(schema, "$ref"); reference.is_string()) {
    const std::string path = reference;
    return path.substr(path.rfind('/') + 1);
  }
  std::vector<std::string> choices;
  for (const Schema& value : MemberOf(schema, "enum")) choices.push_back(value.dump());
  for (const char* key : {"anyOf", "oneOf"}) {
    for (const Schema& choice : MemberOf(schema, key)) choices.push_back(DescribeType(choice));
  }
  if (!choices.empty()) return absl::StrJoin(choices, " | ");
  if (schema.contains("contentEncoding")) return "bytes";
  if (schema.contains("format")) return TextOf(schema["format"]);
  for (const Schema& type : MemberOf(schema, "type"))
    choices.push_back(type == "array" ? "[" + DescribeType(MemberOf(schema, "items")) + "]"
                                      : TextOf(type));
  return choices.empty() ? "any" : absl::StrJoin(choices, " | ");
}

}  // namespace

std::string DescribeArguments(const std::string& input_schema) {
  const Schema schema = Schema::parse(input_schema, nullptr, /*allow_exceptions=*/false);
  if (!schema.is_object()) return "";
  if (!MemberOf(schema, "properties").is_object()) return OneLine(DescribeType(schema));
  const Schema& required = MemberOf(schema, "required");
  std::vector<std::string> arguments;
  for (const auto& argument : schema["properties"].items()) {
    const Schema& type = argument.value();
    const bool has_default = type.contains("default");
    const bool is_required =
        std::find(required.begin(), required.end(), argument.key()) != required.end();
    arguments.push_back(absl::StrCat(argument.key(),
                                     is_required || has_default ? ": " : "?: ", DescribeType(type),
                                     has_default ? " = " + type["default"].dump() : ""));
  }
  return OneLine(absl::StrJoin(arguments, ", "));
}

}  // namespace threadmill::service
