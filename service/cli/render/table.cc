#include "service/cli/render/table.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "service/cli/render/console.h"

namespace threadmill::service {

void Table::Add(Row row) {
  for (std::size_t i = 0; i < row.size(); ++i) {
    row[i] = OneLine(row[i]);
    widths_[i] = std::max(widths_[i], row[i].size());
  }
  rows_.push_back(std::move(row));
}

std::string Table::Take() {
  std::string text;
  for (const Row& row : std::exchange(rows_, {})) {
    for (std::size_t i = 0; i < row.size(); ++i) {
      const std::string padding(widths_[i] - row[i].size(), ' ');
      text += alignment_[i] == '<' ? row[i] + padding : padding + row[i];
      text += "  ";
    }
    absl::StripTrailingAsciiWhitespace(&text);
    text += '\n';
  }
  return text;
}

}  // namespace threadmill::service
