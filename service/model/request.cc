#include "service/model/request.h"

#include "absl/strings/str_cat.h"
#include "service/base/big_endian.h"

namespace threadmill::service {
namespace {

constexpr int kLengthWidth = 4;

std::string TakeString(std::string_view& bytes) {
  const auto take = [&bytes](std::size_t size) {
    const std::string_view taken = bytes.substr(0, size);
    bytes.remove_prefix(taken.size());
    return taken;
  };
  return std::string(take(ReadBigEndian(take(kLengthWidth))));
}

}  // namespace

std::string EncodeParams(const StringMap& params) {
  std::string bytes;
  for (const auto& [name, value] : params) {
    for (const std::string* text : {&name, &value}) {
      AppendBigEndian(bytes, text->size(), kLengthWidth);
      bytes += *text;
    }
  }
  return bytes;
}

StringMap DecodeParams(std::string_view bytes) {
  StringMap params;
  while (!bytes.empty()) {
    std::string& value = params[TakeString(bytes)];
    value = TakeString(bytes);
  }
  return params;
}

std::string Fingerprint(const Request& request, std::string (*digest)(std::string_view bytes)) {
  return digest(absl::StrCat(digest(request.payload), digest(EncodeParams(request.params)),
                             request.timeout.count(), " ", request.queue_timeout.count(), " ",
                             request.priority, " ", request.delay.count(), " ", request.handler));
}

}  // namespace threadmill::service
