// The named statements of the files in ../sql.
#pragma once

#include <string>
#include <string_view>

#include "service/backends/postgres/store/values.h"

namespace threadmill::service::postgres {

// A statement runs from its line "-- name: NAME" to the next such line. In the text that this
// returns, each `{NAME}` is replaced by that statement, and each `@argument` by its `$n`.
std::string StatementText(const std::string& name, const Arguments& arguments = {});

// All the files, one after another. The build generates it.
std::string_view SqlFiles();

}  // namespace threadmill::service::postgres
