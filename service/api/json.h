// Messages in Protobuf's JSON mapping.
#pragma once

#include <cstdint>
#include <string>

#include <google/protobuf/message.h>

#include "absl/status/status.h"

namespace threadmill::service {

enum class JsonNames : std::uint8_t { kAsInContract, kLowerCamelCase };

// One line, with every field that has no presence.
std::string ToJson(const google::protobuf::Message& message,
                   JsonNames names = JsonNames::kAsInContract);
// It takes either kind of name. An unknown field is an error, since ignoring one could widen a
// filter.
absl::Status FromJson(const std::string& json, google::protobuf::Message& message);

}  // namespace threadmill::service
