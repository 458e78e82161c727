// Takes a SubmitStreamRequest apart.
#pragma once

#include <optional>
#include <string_view>

#include "absl/status/statusor.h"

namespace threadmill::service {

// One item at a time, since a batch parsed whole can take a hundred times its size.
class BatchReader {
 public:
  BatchReader() = default;
  explicit BatchReader(std::string_view bytes) : rest_(bytes) {}

  bool empty() const { return rest_.empty(); }
  // The next field's bytes; or none, if it is not an item.
  // After an error the reader is empty.
  absl::StatusOr<std::optional<std::string_view>> Next();

 private:
  std::string_view rest_;
};

}  // namespace threadmill::service
