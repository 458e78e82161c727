#include "service/model/request.h"

#include <algorithm>
#include <cstring>

#include "absl/numeric/int128.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "service/base/big_endian.h"
#include "service/base/status.h"
#include "service/base/text.h"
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

}  // namespace

const Lineage& Request::lineage() const {
  static const Lineage kNone;
  return origin ? origin->lineage : kNone;
}

void Request::SetLineage(Lineage lineage) {
  if (lineage != this->lineage()) ChangeOrigin().lineage = std::move(lineage);
}

Origin& Request::ChangeOrigin() {
  const auto copy = std::make_shared<Origin>(origin ? *origin : Origin());
  origin = copy;
  return *copy;
}

void Request::SetPlan(std::string_view encoded) {
  payload.replace(0, lineage().plan_size, encoded);
  payload_file = nullptr;
  ChangeOrigin().lineage.plan_size = std::ssize(encoded);
}

void AppendString(std::string& bytes, std::string_view text) {
  AppendBigEndian(bytes, text.size(), kLengthWidth);
  bytes += text;
}

std::string TakeString(std::string_view& bytes) {
  const auto take = [&bytes](std::size_t size) {
    const std::string_view taken = bytes.substr(0, size);
    bytes.remove_prefix(taken.size());
    return taken;
  };
  return std::string(take(ReadBigEndian(take(kLengthWidth))));
}

std::string EncodeParams(const StringMap& params) {
  std::string bytes;
  for (const auto& [name, value] : params) {
    AppendString(bytes, name);
    AppendString(bytes, value);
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

absl::Status CheckNames(const Request& request) {
  for (const auto& [field, size] : {std::pair{"request_id", request.request_id.size()},
                                    {"key", request.key.size()},
                                    {"content_type", request.content_type.size()}}) {
    if (size > Request::kMaxIdSize) {
      return Invalid(field, " is ", size, " bytes; the most is ", Request::kMaxIdSize);
    }
  }
  // It goes into a header and into a command's environment.
  if (!std::ranges::all_of(request.content_type, absl::ascii_isprint))
    return Invalid("content_type is ", Quoted(request.content_type), "; write printable ASCII");
  return absl::OkStatus();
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
