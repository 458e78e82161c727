// A function's arguments, for a person.
#pragma once

#include <string>

namespace threadmill::service {

// Such as `to: string, copies: integer = 1`, on one line. For a payload that is not an object of
// named arguments, it gives the payload's type. `input_schema` is a JSON Schema, or empty.
std::string DescribeArguments(const std::string& input_schema);

}  // namespace threadmill::service
