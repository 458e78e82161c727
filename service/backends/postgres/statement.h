// SQL that names its arguments and its constants.
#pragma once

#include <initializer_list>
#include <string>

#include "service/backends/postgres/values.h"

namespace threadmill::service::postgres {

struct Argument {
  const char* name;
  Value value;
};
using Arguments = std::initializer_list<Argument>;

// Replaces each `@name` with that argument's `$n`, and each `{NAME}` with a constant, such as the
// state `{QUEUED}`. States must be literals, or the planner could not use the partial indexes.
std::string ExpandStatement(const char* sql, Arguments arguments);

}  // namespace threadmill::service::postgres
