#include "service/backends/postgres/store/statements.h"

#include <map>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "service/base/assets.h"
#include "service/base/named_sql.h"

namespace threadmill::service::postgres {

std::string StatementText(const std::string& name, const Arguments& arguments) {
  static const NamedSql kSql = {
      Asset("claims.sql"),  Asset("functions.sql"), Asset("migration.sql"),  Asset("pools.sql"),
      Asset("results.sql"), Asset("schema.sql"),    Asset("selections.sql"), Asset("session.sql"),
      Asset("tasks.sql"),   Asset("watches.sql"),   Asset("remote.sql"),     Asset("forks.sql"),
      Asset("replicas.sql")};
  std::map<std::string, std::string> numbers;
  for (const Argument& argument : arguments) {
    numbers.emplace(absl::StrCat("@", argument.name), absl::StrCat("$", numbers.size() + 1));
  }
  return absl::StrReplaceAll(kSql.TextOf(name), numbers);
}

}  // namespace threadmill::service::postgres
