// Text in columns.
#pragma once

#include <string>
#include <utility>
#include <vector>

namespace threadmill::service {

class Table {
 public:
  using Row = std::vector<std::string>;

  // A character for each column: '<' aligns it left, '>' right.
  explicit Table(std::string alignment)
      : alignment_(std::move(alignment)), widths_(alignment_.size()) {}

  // Cells may hold any bytes.
  void Add(Row row);

  // The rows added since the last call, as lines. Columns never narrow, so pages line up.
  std::string Take();

 private:
  std::string alignment_;
  std::vector<std::size_t> widths_;
  std::vector<Row> rows_;
};

}  // namespace threadmill::service
