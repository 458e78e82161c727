#include "service/base/named_sql.h"

#include <utility>
#include <vector>

#include <re2/re2.h>

#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"

namespace threadmill::service {

NamedSql::NamedSql(std::initializer_list<std::string_view> texts) {
  const RE2 comments_and_end(R"((?m)^--.*\n|;(\s|^--.*)*\z)");
  for (const std::string_view text : texts) {
    const std::vector<std::string> parts = absl::StrSplit(std::string(text), "-- name: ");
    for (std::size_t i = 1; i < parts.size(); ++i) {
      std::pair<std::string, std::string> named =
          absl::StrSplit(parts[i], absl::MaxSplits('\n', 1));
      RE2::GlobalReplace(&named.second, comments_and_end, "");
      statements_["{" + named.first + "}"] = named.second;
    }
  }
}

std::string NamedSql::TextOf(std::string_view name) const {
  std::string text = statements_.at("{" + std::string(name) + "}");
  while (absl::StrReplaceAll(statements_, &text) > 0) continue;
  return text;
}

}  // namespace threadmill::service
