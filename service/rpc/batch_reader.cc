#include "service/rpc/batch_reader.h"

#include <algorithm>
#include <climits>
#include <cstdint>

#include "google/protobuf/io/coded_stream.h"
#include "google/protobuf/wire_format_lite.h"
#include "service/base/status.h"
#include "threadmill/v1/executor.pb.h"

namespace threadmill::service {

BatchReader::BatchReader(grpc::ByteBuffer& bytes) {
  if (!bytes.TrySingleSlice(&bytes_).ok()) bytes.DumpToSingleSlice(&bytes_);
  bytes.Clear();
}

absl::StatusOr<std::optional<std::string_view>> BatchReader::Next() {
  using Wire = google::protobuf::internal::WireFormatLite;
  constexpr std::uint32_t kItem =
      Wire::MakeTag(v1::SubmitStreamRequest::kItemsFieldNumber, Wire::WIRETYPE_LENGTH_DELIMITED);
  google::protobuf::io::CodedInputStream input(
      bytes_.begin() + offset_,
      static_cast<int>(std::min<std::size_t>(bytes_.size() - offset_, INT_MAX)));
  const std::uint32_t tag = input.ReadTag();
  int size = 0;
  if (tag == kItem ? !input.ReadVarintSizeAsInt(&size) || !input.Skip(size)
                   : !Wire::SkipField(&input, tag)) {
    offset_ = bytes_.size();
    return Invalid("a message is not a valid threadmill.v1.SubmitStreamRequest");
  }
  offset_ += input.CurrentPosition();
  if (tag != kItem) return std::nullopt;
  return std::string_view(reinterpret_cast<const char*>(bytes_.begin()) + offset_ - size, size);
}

}  // namespace threadmill::service
