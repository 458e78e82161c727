#include "service/backends/postgres/store/statements.h"

#include <map>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "re2/re2.h"

namespace threadmill::service::postgres {
namespace {

// Without their comment lines and last semicolons, by "{NAME}".
std::map<std::string, std::string> ParseStatements() {
  static const RE2 kCommentsAndEnd(R"((?m)^--.*\n|;(\s|^--.*)*\z)");
  const std::vector<std::string> parts = absl::StrSplit(std::string(SqlFiles()), "-- name: ");
  std::map<std::string, std::string> statements;
  for (std::size_t i = 1; i < parts.size(); ++i) {
    std::pair<std::string, std::string> named = absl::StrSplit(parts[i], absl::MaxSplits('\n', 1));
    RE2::GlobalReplace(&named.second, kCommentsAndEnd, "");
    statements["{" + named.first + "}"] = named.second;
  }
  return statements;
}

}  // namespace

std::string StatementText(const std::string& name, const Arguments& arguments) {
  static const std::map<std::string, std::string> kStatements = ParseStatements();
  std::string text = kStatements.at("{" + name + "}");
  while (absl::StrReplaceAll(kStatements, &text) > 0) continue;
  std::map<std::string, std::string> numbers;
  for (const Argument& argument : arguments) {
    numbers.emplace(absl::StrCat("@", argument.name), absl::StrCat("$", numbers.size() + 1));
  }
  return absl::StrReplaceAll(text, numbers);
}

}  // namespace threadmill::service::postgres
