// /openapi.json: the fixed paths, the contract's methods, and an operation for each handler.
#include <map>

#include <nlohmann/json.hpp>
#include <re2/re2.h>

#include "service/api/call.h"
#include "service/api/operations.h"
#include "service/base/assets.h"
#include "service/base/text.h"
#include "service/http/router.h"

namespace threadmill::service {
namespace {

using Document = nlohmann::ordered_json;
using google::protobuf::FieldDescriptor;

constexpr const char* kSchemasPointer = "#/components/schemas/";

// Describes messages as Protobuf's JSON mapping has them.
struct SchemaWriter {
  Document OfMessage(const google::protobuf::Descriptor& type) {  // NOLINT(misc-no-recursion)
    if (type.file() != v1::Task::descriptor()->file()) return {{"type", "string"}};
    const std::string name = (is_connect ? "connect." : "") + std::string(type.name());
    if (!schemas.contains(name)) {
      schemas[name] = {
          {"type", "object"}, {"additionalProperties", false}, {"properties", Document::object()}};
      for (int i = 0; i < type.field_count(); ++i) {
        const FieldDescriptor& field = *type.field(i);
        Document value = field.is_map() ? Document{{"type", "object"},
                                                   {"additionalProperties", {{"type", "string"}}}}
                                        : OfValue(field);
        if (field.is_repeated() && !field.is_map()) value = {{"type", "array"}, {"items", value}};
        schemas[name]["properties"][std::string(is_connect ? field.json_name() : field.name())] =
            value;
      }
    }
    return {{"$ref", kSchemasPointer + name}};
  }

  Document OfValue(const FieldDescriptor& field) {  // NOLINT(misc-no-recursion)
    static const std::map<FieldDescriptor::Type, Document> kScalars = {
        {FieldDescriptor::TYPE_BOOL, {{"type", "boolean"}}},
        {FieldDescriptor::TYPE_INT32, {{"type", "integer"}}},
        {FieldDescriptor::TYPE_DOUBLE, {{"type", "number"}}},
        {FieldDescriptor::TYPE_INT64, {{"type", "string"}, {"format", "int64"}}},
        {FieldDescriptor::TYPE_BYTES, {{"type", "string"}, {"format", "byte"}}}};
    if (field.message_type() != nullptr) return OfMessage(*field.message_type());
    if (field.enum_type() != nullptr) return OfEnum(*field.enum_type());
    if (kScalars.contains(field.type())) return kScalars.at(field.type());
    return {{"type", "string"}};
  }

  static Document OfEnum(const google::protobuf::EnumDescriptor& type) {
    Document names;
    for (int i = 0; i < type.value_count(); ++i)
      names.push_back(std::string(type.value(i)->name()));
    return {{"type", "string"}, {"enum", names}};
  }

  Document& schemas;
  bool is_connect;
};

// openapi.json has the paths under /v1. This adds what comes from the contract.
Document DescribeApi() {
  Document api = Document::parse(Asset("openapi.json"));
  api["info"]["version"] = kVersion;
  Document& paths = api["paths"];
  Document& schemas = api["components"]["schemas"];
  SchemaWriter{schemas, false}.OfMessage(*v1::Task::descriptor());
  SchemaWriter writer = {schemas, true};
  const auto content = [&writer](const google::protobuf::Descriptor* type) {
    return Document{{"application/json", {{"schema", writer.OfMessage(*type)}}},
                    {"application/proto", Document::object()}};
  };
  const google::protobuf::ServiceDescriptor& service = *v1::Task::descriptor()->file()->service(0);
  for (int i = 0; i < service.method_count(); ++i) {
    const google::protobuf::MethodDescriptor& method = *service.method(i);
    if (method.server_streaming()) continue;
    const std::string name(method.name());
    paths[absl::StrCat("/", kApiService, "/", name)]["post"] = {
        {"operationId", name},
        {"tags", {"Connect"}},
        {"requestBody", {{"content", content(method.input_type())}}},
        {"responses",
         {{"200", {{"description", "The reply."}, {"content", content(method.output_type())}}},
          {"default", {{"$ref", "#/components/responses/ConnectError"}}}}}};
  }
  return api;
}

// Points the references of a schema, which are relative to its root, at the component `name` and at
// the components that its definitions become.
void MoveReferences(Document& value, const std::string& name) {  // NOLINT(misc-no-recursion)
  static const RE2 kDefinition(R"(#/(?:\$defs|definitions)/(.*))");
  if (value.is_primitive()) return;
  for (const auto& member : value.items()) {
    Document& inner = member.value();
    if (member.key() != "$ref" || !inner.is_string()) {
      MoveReferences(inner, name);
    } else if (std::string rest; RE2::FullMatch(inner.get<std::string>(), kDefinition, &rest)) {
      inner = absl::StrCat(kSchemasPointer, name, ".", rest);
    } else if (inner.get<std::string>().starts_with('#')) {
      inner = kSchemasPointer + name + inner.get<std::string>().substr(1);
    }
  }
}

// Adds a function's schema to the components, and gives a reference to it.
Document AddSchema(const std::string& json, const std::string& name, Document& schemas) {
  if (!json.starts_with('{')) return Document::object();
  Document schema = Document::parse(json);
  MoveReferences(schema, name);
  for (const char* key : {"$defs", "definitions"}) {
    const Document definitions = schema[key];
    for (const auto& each : definitions.items()) schemas[name + "." + each.key()] = each.value();
    schema.erase(key);
  }
  schema.erase("$schema");
  schemas[name] = std::move(schema);
  return {{"$ref", kSchemasPointer + name}};
}

// Makes a file of a schema for bytes, also in a list or a union. Says whether there was any.
bool MakeFiles(Document& schema) {  // NOLINT(misc-no-recursion)
  if (schema.contains("contentEncoding")) {
    schema = {{"type", "string"}, {"format", "binary"}};
    return true;
  }
  bool has_files = schema.contains("items") && MakeFiles(schema["items"]);
  if (!schema.contains("anyOf")) return has_files;
  for (Document& choice : schema["anyOf"]) has_files |= MakeFiles(choice);
  return has_files;
}

// The same arguments as a form. Null if none of them is bytes.
Document AsForm(Document arguments) {
  if (!arguments.contains("properties")) return nullptr;
  bool has_files = false;
  for (Document& argument : arguments["properties"]) has_files |= MakeFiles(argument);
  return has_files ? arguments : nullptr;
}

// `general` is the operation that runs any handler.
Document DescribeHandler(const std::string& name, const HandlerConfig& handler,
                         const Document& general, Document& schemas) {
  Document operation = {{"operationId", "call_" + name}, {"tags", {"Handlers"}}};
  for (const auto& [param, declared] : handler.params) {
    operation["parameters"].push_back({{"name", param},
                                       {"in", "query"},
                                       {"required", !declared.default_value},
                                       {"schema", {{"type", "string"}}}});
  }
  // `Prefer` is left to the general operation, so that this one has one type of answer.
  for (const Document& parameter : general["parameters"]) {
    if (parameter["in"] == "header" && parameter["name"] != "Prefer")
      operation["parameters"].push_back(parameter);
  }
  Document body = general["requestBody"];
  Document output = {{"type", "string"}, {"format", "binary"}};
  if (const std::optional<FunctionConfig>& function = handler.function) {
    if (!function->description.empty()) operation["description"] = function->description;
    const std::string input = name + ".input";
    body = {{"required", true}};
    body["content"][kJsonType]["schema"] = AddSchema(function->input_schema, input, schemas);
    if (Document form = AsForm(schemas.value(input, Document())); !form.is_null())
      body["content"]["multipart/form-data"]["schema"] = std::move(form);
    output = AddSchema(function->output_schema, name + ".output", schemas);
  }
  operation["requestBody"] = std::move(body);
  Document& success = operation["responses"]["200"];
  success = {{"description", "Its output."}, {"headers", general["responses"]["200"]["headers"]}};
  success["content"][handler.content_type]["schema"] = std::move(output);
  operation["responses"]["default"] = general["responses"]["default"];
  return operation;
}

}  // namespace

MaybeResponder ServeOpenApi(Exchange& exchange, const std::string& /*unused*/) {
  static const Document kFixed = DescribeApi();
  Document api = kFixed;
  const std::shared_ptr<const ConfigSnapshot> snapshot = exchange.api().pools.snapshot();
  const Config& config = snapshot->config;
  if (const auto client =
          Authorize(Access::kClient, exchange.request().Header("authorization"), config.auth);
      client.ok()) {
    const Scope scope(exchange.api().pools, *client);
    const Document& general = kFixed["paths"]["/v1/handlers/{handler}"]["post"];
    for (const auto& [name, handler] : config.handlers) {
      if (!scope.MayUse(name)) continue;
      api["paths"]["/v1/handlers/" + name]["post"] =
          DescribeHandler(name, handler, general, api["components"]["schemas"]);
    }
  }
  exchange.Respond(200, kJsonType, api.dump(1));
  return nullptr;
}

}  // namespace threadmill::service
