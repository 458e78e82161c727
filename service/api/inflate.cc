#include "service/api/inflate.h"

#include <zlib.h>

#include <string>

#include "absl/cleanup/cleanup.h"
#include "service/base/status.h"
#include "service/base/units.h"

namespace threadmill::service {

absl::Status Inflate(std::span<const std::string_view> pieces, std::int64_t limit,
                     const std::function<void(std::string_view)>& write) {
  constexpr int kGzipOrZlib = MAX_WBITS + 32;
  z_stream stream = {};
  int result = inflateInit2(&stream, kGzipOrZlib);
  const absl::Cleanup end = [&stream] { inflateEnd(&stream); };
  std::string output(64 * kKiB, '\0');
  std::int64_t total = 0;
  for (const std::string_view piece : pieces) {
    stream.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(piece.data()));  // Only read.
    stream.avail_in = static_cast<uInt>(piece.size());
    do {
      // Gzip data may be several members in a row.
      if (result == Z_STREAM_END && stream.avail_in > 0) result = inflateReset(&stream);
      if (result != Z_OK) break;
      stream.next_out = reinterpret_cast<Bytef*>(output.data());
      stream.avail_out = static_cast<uInt>(output.size());
      result = inflate(&stream, Z_NO_FLUSH);
      if (result == Z_BUF_ERROR) result = Z_OK;  // It needs the next piece.
      const std::string_view inflated(output.data(), output.size() - stream.avail_out);
      total += std::ssize(inflated);
      if (total > limit)
        return Invalid("the request is over ", limit, " bytes once it is decompressed");
      write(inflated);
    } while (stream.avail_in > 0 || stream.avail_out == 0);
  }
  if (result == Z_STREAM_END) return absl::OkStatus();
  return Invalid("the request cannot be decompressed: ",
                 stream.msg != nullptr ? stream.msg : "it ends too soon");
}

}  // namespace threadmill::service
