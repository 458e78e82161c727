// Takes a SubmitStreamRequest apart.
#pragma once

#include <cstddef>
#include <optional>
#include <string_view>

#include <grpcpp/support/byte_buffer.h>

#include "absl/status/statusor.h"

namespace threadmill::service {

// One item at a time, since a batch parsed whole can take a hundred times its size.
class BatchReader {
 public:
  BatchReader() = default;
  // Empties `bytes`.
  explicit BatchReader(grpc::ByteBuffer& bytes);

  bool empty() const { return offset_ == bytes_.size(); }
  // The next field's bytes, which last as long as the reader; or none, if it is not an item.
  // After an error the reader is empty.
  absl::StatusOr<std::optional<std::string_view>> Next();

 private:
  grpc::Slice bytes_;
  std::size_t offset_ = 0;
};

}  // namespace threadmill::service
