// Takes a SubmitStreamRequest apart.
#pragma once

#include <algorithm>
#include <climits>
#include <cstdint>
#include <optional>
#include <string_view>

#include "google/protobuf/io/coded_stream.h"
#include "google/protobuf/wire_format_lite.h"
#include "service/base/status.h"
#include "threadmill/v1/executor.pb.h"

namespace threadmill::service {

// One item at a time, since a batch parsed whole can take a hundred times its size.
class BatchReader {
 public:
  BatchReader() = default;
  explicit BatchReader(std::string_view bytes) : rest_(bytes) {}

  bool empty() const { return rest_.empty(); }
  // The next field's bytes; or none, if it is not an item.
  // After an error the reader is empty.
  absl::StatusOr<std::optional<std::string_view>> Next() {
    using Wire = google::protobuf::internal::WireFormatLite;
    constexpr std::uint32_t kItem =
        Wire::MakeTag(v1::SubmitStreamRequest::kItemsFieldNumber, Wire::WIRETYPE_LENGTH_DELIMITED);
    google::protobuf::io::CodedInputStream input(
        reinterpret_cast<const std::uint8_t*>(rest_.data()),
        static_cast<int>(std::min<std::size_t>(rest_.size(), INT_MAX)));
    const std::uint32_t tag = input.ReadTag();
    int size = 0;
    if (tag == kItem ? !input.ReadVarintSizeAsInt(&size) || !input.Skip(size)
                     : !Wire::SkipField(&input, tag)) {
      rest_ = {};
      return Invalid("a message is not a valid threadmill.v1.SubmitStreamRequest");
    }
    const std::string_view field = rest_.substr(0, input.CurrentPosition());
    rest_.remove_prefix(field.size());
    if (tag != kItem) return std::nullopt;
    return field.substr(field.size() - size);
  }

 private:
  std::string_view rest_;
};

}  // namespace threadmill::service
