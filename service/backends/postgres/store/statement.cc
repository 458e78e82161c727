// SQL that names its arguments and its constants.
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "service/backends/postgres/store/task_row.h"
#include "service/backends/postgres/store/values.h"
#include "service/model/limits.h"

namespace threadmill::service::postgres {

namespace {

constexpr const char* kAsCancelled = R"(cancelled = true,
  state = CASE WHEN state = {RUNNING} THEN {RUNNING} ELSE {CANCELLED} END,
  alarm = CASE WHEN state = {RUNNING} THEN alarm END,
  end_time = CASE WHEN state <> {RUNNING} THEN greatest(now(), start_time) END,
  size = size + CASE WHEN state = {RUNNING} THEN 0 ELSE coalesce(length(log), 0) END,
  worth = CASE WHEN state = {RUNNING} THEN worth ELSE {UNSUCCESSFUL} END)";

}  // namespace

std::string ExpandStatement(const char* sql, const Arguments& arguments) {
  const std::string is_large = absl::StrCat("(state >= ", static_cast<int>(kFirstFinalState),
                                            " AND size > ", kSmallResult, ")");
  std::vector<std::pair<std::string, std::string>> names = {
      {"{SMALL_RESULT}",
       absl::StrCat("CASE WHEN NOT ", is_large, " THEN output END, CASE WHEN NOT ", is_large,
                    " THEN log END, ", is_large)},
      {"{FAIR_RANKS_END}", "(-4294967296)"},
      {"{TASK_COLUMNS}", TaskRow::kColumns},
      {"{TOO_LARGE}", absl::StrCat(static_cast<int>(EvictionOrder::kTooLarge))},
      {"{UNDELIVERED}", absl::StrCat(static_cast<int>(EvictionOrder::kUndelivered))},
      {"{UNSUCCESSFUL}", absl::StrCat(static_cast<int>(EvictionOrder::kUnsuccessful))},
      {"{EVICTED}", absl::StrCat(static_cast<int>(EvictionOrder::kEvicted))},
      {"{REQUEST_COLUMNS}", TaskRow::kRequestColumns},
      {"{FIRST_FINAL}", absl::StrCat(static_cast<int>(kFirstFinalState))}};
  for (const auto& [state, name] : kTaskStates) {
    names.emplace_back(absl::StrCat("{", absl::AsciiStrToUpper(name), "}"),
                       absl::StrCat(static_cast<int>(state)));
  }
  int number = 0;
  for (const Argument& argument : arguments) {
    names.emplace_back(absl::StrCat("@", argument.name), absl::StrCat("$", ++number));
  }
  return absl::StrReplaceAll(absl::StrReplaceAll(sql, {{"{AS_CANCELLED}", kAsCancelled}}), names);
}

}  // namespace threadmill::service::postgres
