#include "service/model/attempt_history.h"

#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace threadmill::service {

std::string EncodeHistory(const AttemptHistory& history) {
  std::string text;
  if (!history) return text;
  for (const auto& [number, start, end, instance, failure] : *history) {
    absl::StrAppend(&text, number, " ", absl::ToUnixMicros(start), " ", absl::ToUnixMicros(end),
                    " ", instance);
    if (failure) {
      absl::StrAppend(&text, " ", failure->ReasonName(), " ", failure->code, " ",
                      absl::Base64Escape(failure->message));
    }
    text += '\n';
  }
  return text;
}

AttemptHistory DecodeHistory(const std::string& text) {
  if (text.empty()) return nullptr;
  std::vector<AttemptRecord> records;
  for (const absl::string_view line : absl::StrSplit(text, '\n', absl::SkipEmpty())) {
    std::vector<std::string> fields = absl::StrSplit(line, ' ');
    fields.resize(7);
    const auto integer = [&fields](std::size_t i) {
      std::int64_t value = 0;
      return absl::SimpleAtoi(fields[i], &value) ? value : 0;
    };
    AttemptRecord record = {static_cast<int>(integer(0)),
                            absl::FromUnixMicros(integer(1)),
                            absl::FromUnixMicros(integer(2)),
                            fields[3],
                            {}};
    if (record.number == 0) record.number = records.empty() ? 1 : records.back().number + 1;
    if (std::string message; !fields[4].empty() && absl::Base64Unescape(fields[6], &message)) {
      record.failure = Failure::FromStored(fields[4], message, static_cast<int>(integer(5)));
    }
    if (records.size() == kMostAttemptRecords) records.erase(records.begin());
    records.push_back(std::move(record));
  }
  if (records.empty()) return nullptr;
  return std::make_shared<const std::vector<AttemptRecord>>(std::move(records));
}

}  // namespace threadmill::service
