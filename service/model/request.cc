#include "service/model/request.h"

#include <cstring>

#include "absl/numeric/int128.h"
#include "absl/strings/str_cat.h"
#include "service/base/big_endian.h"
#include "service/base/units.h"

namespace threadmill::service {
namespace {

constexpr int kLengthWidth = 4;

constexpr std::int64_t kDigestBlock = kMiB;

std::uint64_t Mix(std::uint64_t state, std::uint64_t word) {
  constexpr std::uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
  const absl::uint128 product = absl::uint128((state ^ word) + kGoldenRatio) * kGoldenRatio;
  return absl::Uint128High64(product) ^ absl::Uint128Low64(product);
}

// abseil's hash is seeded anew in each process. Words are read as little-endian, which every
// supported machine is.
std::string WithBlock(const std::string& digest, std::string_view block) {
  std::uint64_t state = Mix(ReadBigEndian(digest), block.size());
  std::uint64_t word = 0;
  for (; block.size() >= sizeof(word); block.remove_prefix(sizeof(word))) {
    std::memcpy(&word, block.data(), sizeof(word));
    state = Mix(state, word);
  }
  std::string next;
  AppendBigEndian(next, Mix(state, ReadBigEndian(block)), sizeof(state));
  return next;
}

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

std::string QuickDigest(std::string_view bytes) {
  std::string digest;
  for (std::size_t at = 0; at == 0 || at < bytes.size(); at += kDigestBlock) {
    digest = WithBlock(digest, bytes.substr(at, kDigestBlock));
  }
  return digest;
}

absl::StatusOr<std::string> QuickDigestOf(const SpoolFile& file) {
  std::string digest;
  for (std::int64_t at = 0; at < file.size(); at += kDigestBlock) {
    ASSIGN_OR_RETURN(const std::string block, file.Read(at, kDigestBlock));
    digest = WithBlock(digest, block);
  }
  return digest;
}

std::string Fingerprint(const Request& request, std::string (*digest)(std::string_view bytes)) {
  const std::string payload =
      request.payload_file ? request.payload_file->digest : digest(request.payload);
  return digest(absl::StrCat(payload, digest(EncodeParams(request.params)), request.timeout.count(),
                             " ", request.queue_timeout.count(), " ", request.priority, " ",
                             request.delay.count(), " ", request.handler,
                             request.key.empty() ? "" : " ", request.key));
}

}  // namespace threadmill::service
