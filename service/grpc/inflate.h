// Decompressing a message within a limit, which gRPC does not apply.

#pragma once

#include <zlib.h>

#include <cstdint>
#include <span>
#include <vector>

#include <grpc/byte_buffer.h>
#include <grpcpp/support/byte_buffer.h>

#include "absl/cleanup/cleanup.h"
#include "service/base/status.h"
#include "service/base/units.h"

namespace threadmill::service {

// Does nothing if `message` is not compressed.
inline absl::Status Inflate(grpc::ByteBuffer& message, std::int64_t limit) {
  // A ByteBuffer is a pointer to this, and has no other way to tell that it is compressed.
  const grpc_byte_buffer* const buffer = *reinterpret_cast<grpc_byte_buffer**>(&message);
  if (buffer == nullptr || buffer->data.raw.compression == GRPC_COMPRESS_NONE) {
    return absl::OkStatus();
  }
  z_stream stream = {};
  int result = inflateInit2(&stream, MAX_WBITS + 32);  // Both of gRPC's formats: zlib and gzip.
  const absl::Cleanup end = [&stream] { inflateEnd(&stream); };
  std::vector<grpc::Slice> pieces;
  std::vector<Bytef> piece(64 * kKiB);
  const grpc_slice_buffer& slices = buffer->data.raw.slice_buffer;
  for (grpc_slice& slice : std::span(slices.slices, slices.count)) {
    stream.next_in = GRPC_SLICE_START_PTR(slice);
    stream.avail_in = static_cast<uInt>(GRPC_SLICE_LENGTH(slice));
    for (stream.avail_out = 0; result == Z_OK && stream.avail_out == 0;) {
      stream.next_out = piece.data();
      stream.avail_out = static_cast<uInt>(piece.size());
      result = inflate(&stream, Z_NO_FLUSH);
      if (result == Z_BUF_ERROR) result = Z_OK;  // It needs the next slice.
      if (static_cast<std::int64_t>(stream.total_out) > limit) {
        return Invalid("the request is over ", limit, " bytes once it is decompressed");
      }
      pieces.emplace_back(piece.data(), piece.size() - stream.avail_out);
    }
  }
  if (result != Z_STREAM_END) return Invalid("the request cannot be decompressed");
  grpc::ByteBuffer(pieces.data(), pieces.size()).Swap(&message);
  return absl::OkStatus();
}

}  // namespace threadmill::service
