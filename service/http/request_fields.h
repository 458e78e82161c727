// From a request's query and headers to the fields of messages. An error names the one at fault.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "service/http/exchange.h"
#include "threadmill/v1/executor.pb.h"

namespace threadmill::service {

// The result is UTF-8.
absl::StatusOr<std::string> PercentDecoded(const std::string& text);
// For a query, or the body of a form.
absl::StatusOr<StringMap> ReadQuery(const std::string& query);
// Without a payload.
absl::StatusOr<v1::SubmitRequest> ReadSubmission(const HttpRequest& request,
                                                 const std::string& handler);

// The body's Content-Encoding, in lower case. It is "identity" if the request gives none.
std::string ContentCodingOf(const HttpRequest& request);

struct ByteRange {
  std::int64_t start;
  std::int64_t end;  // Not past `start` if the range cannot be met.
};
// Nothing unless the header asks for one range of bytes; the whole is then sent.
std::optional<ByteRange> ReadRange(const std::string& header, std::int64_t size);

}  // namespace threadmill::service
