// What a client asks for.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "threadmill/duration.h"

namespace threadmill::service {

using StringMap = std::map<std::string, std::string>;

// The fields of `SubmitRequest`. No duration is negative, and zero means none.
struct Request {
  static constexpr std::size_t kMaxIdSize = 256;

  // What it counts for against `limits.pending_size`.
  std::int64_t size() const {
    std::size_t bytes = payload.size() + request_id.size();
    for (const auto& [name, value] : params) bytes += name.size() + value.size();
    return static_cast<std::int64_t>(bytes);
  }

  std::string handler = {};
  std::string payload = {};
  StringMap params = {};
  std::string request_id = {};
  Duration timeout = {};
  Duration queue_timeout = {};
  int priority = 0;
  bool wait = false;
  Duration delay = {};
  bool cancel_on_leave = false;
};

// PostgreSQL stores these two forms, so they never change.
std::string EncodeParams(const StringMap& params);
StringMap DecodeParams(std::string_view bytes);
// Equal for a request and its repeat, which may differ only in `wait` and `cancel_on_leave`.
std::string Fingerprint(const Request& request, std::string (*digest)(std::string_view bytes));

}  // namespace threadmill::service
