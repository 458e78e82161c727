// How a task's attempts are stored.
#pragma once

#include <string>

#include "service/model/outcome.h"

namespace threadmill::service {

// A line for each, whose fields are parted by spaces: its number, or 0 for the next; its start and
// end, in Unix microseconds; the instance; and the failure's reason, code and message, in base64.
std::string EncodeHistory(const AttemptHistory& history);
AttemptHistory DecodeHistory(const std::string& text);

}  // namespace threadmill::service
