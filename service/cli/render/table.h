// Text in columns.
#pragma once

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "service/cli/render/console.h"

namespace threadmill::service {

class Table {
 public:
  using Row = std::vector<std::string>;

  // A character for each column: '<' aligns it left, '>' right.
  explicit Table(std::string alignment)
      : alignment_(std::move(alignment)), widths_(alignment_.size()) {}

  // Cells may hold any bytes.
  void Add(Row row) {
    for (std::size_t i = 0; i < row.size(); ++i) {
      row[i] = OneLine(row[i]);
      widths_[i] = std::max(widths_[i], row[i].size());
    }
    rows_.push_back(std::move(row));
  }

  // The rows added since the last call, as lines. Columns never narrow, so pages line up.
  std::string Take() {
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

 private:
  std::string alignment_;
  std::vector<std::size_t> widths_;
  std::vector<Row> rows_;
};

}  // namespace threadmill::service
