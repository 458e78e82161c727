#include "service/api/batch_reader.h"

#include <algorithm>
#include <climits>
#include <cstdint>

#include "google/protobuf/io/coded_stream.h"
#include "google/protobuf/wire_format_lite.h"
#include "service/base/status.h"
#include "threadmill/v1/executor.pb.h"

namespace threadmill::service {

absl::StatusOr<std::optional<std::string_view>> BatchReader::Next() {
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

}  // namespace threadmill::service
