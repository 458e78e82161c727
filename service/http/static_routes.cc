// The console and the OpenAPI description, which need no token.
#include <map>

#include <nlohmann/json.hpp>

#include "absl/strings/str_replace.h"
#include "service/api/operations.h"
#include "service/base/assets.h"
#include "service/base/text.h"
#include "service/http/router.h"

namespace threadmill::service {
namespace {

using Document = nlohmann::json;
using google::protobuf::FieldDescriptor;

constexpr const char* kConsolePolicy =
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self' "
    "blob:; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for "
    "'script'";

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
    return {{"$ref", "#/components/schemas/" + name}};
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

// An object's members, without its braces.
std::string MembersOf(const Document& object) {
  const std::string text = object.dump(1);
  return text.substr(1, text.size() - 2);
}

// openapi.json has the paths under /v1, and a placeholder for each part that comes from the
// contract.
std::string DescribeApi() {
  Document paths;
  Document schemas;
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
  return absl::StrReplaceAll(std::string(Asset("openapi.json")),
                             {{"@version", kVersion},
                              {R"("@paths": {})", MembersOf(paths)},
                              {R"("@schemas": {})", MembersOf(schemas)}});
}

}  // namespace

MaybeResponder ServeOpenApi(Exchange& exchange, const std::string& /*unused*/) {
  static const std::string kDescription = DescribeApi();
  exchange.Respond(200, "application/json", kDescription);
  return nullptr;
}

MaybeResponder ServeConsole(Exchange& exchange, const std::string& /*unused*/) {
  const std::string& path = exchange.request().path;
  const char* type = "text/html; charset=utf-8";
  if (path.ends_with(".js")) type = "text/javascript; charset=utf-8";
  if (path.ends_with(".css")) type = "text/css; charset=utf-8";
  if (path.ends_with(".svg")) type = "image/svg+xml";
  exchange.AddHeader("Content-Security-Policy", kConsolePolicy);
  exchange.Respond(200, type, Asset(path == "/" ? "index.html" : path.substr(1)));
  return nullptr;
}

}  // namespace threadmill::service
