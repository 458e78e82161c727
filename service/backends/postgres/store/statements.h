// The named statements of the files in ../sql.
#pragma once

#include <string>

#include "service/backends/postgres/store/values.h"

namespace threadmill::service::postgres {

// As `NamedSql::TextOf`, with each `@argument` replaced by its `$n`.
std::string StatementText(const std::string& name, const Arguments& arguments = {});

}  // namespace threadmill::service::postgres
