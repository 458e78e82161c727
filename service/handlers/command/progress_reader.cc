#include "service/handlers/command/progress_reader.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "service/base/text.h"

namespace threadmill::service {

std::optional<Progress> ProgressReader::Read(std::string_view bytes) {
  constexpr std::size_t kLongestLine = 4096;  // The rest of a line is not looked at.
  std::optional<Progress> latest;
  while (true) {
    const std::size_t end = bytes.find_first_of("\r\n");
    line_ += bytes.substr(0, std::min(end, kLongestLine - line_.size()));
    if (end == std::string_view::npos) return latest;
    if (std::optional<Progress> found = Match()) latest = std::move(found);
    line_.clear();
    bytes.remove_prefix(end + 1);
  }
}

std::optional<Progress> ProgressReader::Match() const {
  double done = 0;
  double total = 100;
  const bool matches = pattern_.NumberOfCapturingGroups() == 1
                           ? RE2::PartialMatch(line_, pattern_, &done)
                           : RE2::PartialMatch(line_, pattern_, &done, &total);
  const bool is_a_share = total > 0 && done / total >= 0;  // Not so for NaN.
  if (!matches || !is_a_share) return std::nullopt;
  const std::string message(absl::StripAsciiWhitespace(line_));
  return Progress{std::min(done / total, 1.0), Shortened(message, kLongestProgressMessage)};
}

}  // namespace threadmill::service
