#include "service/api/json.h"

#include <google/protobuf/util/json_util.h>

#include "service/base/status.h"
#include "service/base/text.h"

namespace threadmill::service {

std::string ToJson(const google::protobuf::Message& message, JsonNames names) {
  google::protobuf::util::JsonPrintOptions options;
  options.preserve_proto_field_names = names == JsonNames::kAsInContract;
#if GOOGLE_PROTOBUF_VERSION >= 5026000
  options.always_print_fields_with_no_presence = true;
#else
  options.always_print_primitive_fields = true;
#endif
  std::string json;
  const auto status = google::protobuf::util::MessageToJsonString(message, &json, options);
  return status.ok() ? json : "{\"error\":" + JsonString(status.ToString()) + "}";
}

absl::Status FromJson(const std::string& json, google::protobuf::Message& message) {
  const auto status = google::protobuf::util::JsonStringToMessage(json, &message);
  if (status.ok()) return absl::OkStatus();
  return Invalid("the request is not a ", std::string(message.GetTypeName()),
                 " in JSON: ", std::string(status.message()));
}

}  // namespace threadmill::service
