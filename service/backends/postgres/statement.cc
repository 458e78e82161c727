// SQL that names its arguments and its constants.
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "service/backends/postgres/task_row.h"
#include "service/backends/postgres/values.h"
#include "service/model/limits.h"

namespace threadmill::service::postgres {

std::string ExpandStatement(const char* sql, Arguments arguments) {
  std::vector<std::pair<std::string, std::string>> names = {
      {"{TASK_COLUMNS}", TaskRow::kColumns},
      {"{TOO_LARGE}", absl::StrCat(static_cast<int>(EvictionOrder::kTooLarge))},
      {"{EVICTED_LAST}", absl::StrCat(static_cast<int>(EvictionOrder::kLast))},
      {"{FIRST_FINAL}", absl::StrCat(static_cast<int>(kFirstFinalState))}};
  for (const auto& [state, name] : kTaskStates) {
    names.emplace_back(absl::StrCat("{", absl::AsciiStrToUpper(name), "}"),
                       absl::StrCat(static_cast<int>(state)));
  }
  int number = 0;
  for (const Argument& argument : arguments) {
    names.emplace_back(absl::StrCat("@", argument.name), absl::StrCat("$", ++number));
  }
  return absl::StrReplaceAll(sql, names);
}

}  // namespace threadmill::service::postgres
