#include "service/http/request_fields.h"

#include <algorithm>
#include <tuple>

#include <curl/curl.h>
#include <re2/re2.h>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "service/api/wire.h"
#include "service/base/text.h"

namespace threadmill::service {
namespace {

// The header's draft standard makes the key a string of RFC 9651, in quotes, whose parameters are
// ignored. Most clients send it bare, and both forms are the same key.
absl::StatusOr<std::string> ReadIdempotencyKey(const std::string& text) {
  static const RE2 kItem(
      R"re("((?:[ !#-\[\]-~]|\\["\\])+)")re"
      R"re((?:; *[a-z*][a-z0-9_.*-]*(?:=(?:%?"(?:[^"\\]|\\.)*"|[^ ",;]+))?)*)re");
  if (!text.starts_with('"')) return ReadText("Idempotency-Key", text);
  std::string escaped;
  if (!RE2::FullMatch(text, kItem, &escaped)) {
    return Invalid("Idempotency-Key is ", Quoted(text),
                   "; in quotes, write one key of printable ASCII, with a backslash before each "
                   "quote or backslash");
  }
  return absl::StrReplaceAll(escaped, {{R"(\")", R"(")"}, {R"(\\)", R"(\)"}});
}

}  // namespace

absl::StatusOr<std::string> PercentDecoded(const std::string& text) {
  int size = 0;
  const Owned<char, curl_free> bytes(
      curl_easy_unescape(nullptr, text.c_str(), static_cast<int>(text.size()), &size));
  return ReadText("a part of the URL", std::string(bytes.get(), size));
}

absl::StatusOr<StringMap> ReadQuery(const std::string& query) {
  StringMap values;
  for (const absl::string_view part : absl::StrSplit(query, '&', absl::SkipEmpty())) {
    const std::pair<std::string, std::string> encoded =
        absl::StrSplit(absl::StrReplaceAll(part, {{"+", " "}}), absl::MaxSplits('=', 1));
    ASSIGN_OR_RETURN(const std::string name, PercentDecoded(encoded.first));
    if (values.contains(name)) return Invalid("the query gives ", Quoted(name), " twice");
    ASSIGN_OR_RETURN(values[name], PercentDecoded(encoded.second));
  }
  return values;
}

absl::StatusOr<v1::SubmitRequest> ReadSubmission(const HttpRequest& request,
                                                 const std::string& handler) {
  v1::SubmitRequest submission;
  submission.set_handler(handler);
  submission.set_cancel_on_leave(true);
  ASSIGN_OR_RETURN(const StringMap params, ReadQuery(request.query));
  submission.mutable_params()->insert(params.begin(), params.end());
  ASSIGN_OR_RETURN(*submission.mutable_request_id(),
                   ReadIdempotencyKey(request.Header("idempotency-key")));
  ASSIGN_OR_RETURN(*submission.mutable_key(),
                   ReadText("Threadmill-Key", request.Header("threadmill-key")));
  // HTTP allows a tab wherever it allows a space.
  ASSIGN_OR_RETURN(
      *submission.mutable_content_type(),
      ReadText("Content-Type", absl::StrReplaceAll(request.Header("content-type"), {{"\t", " "}})));
  if (const std::string& text = request.Header("threadmill-priority"); !text.empty()) {
    std::int32_t priority = 0;
    if (!absl::SimpleAtoi(text, &priority))
      return Invalid("Threadmill-Priority is ", Quoted(text), "; write a whole number");
    submission.set_priority(priority);
  }
  using Submission = v1::SubmitRequest;
  for (const auto& [name, key, field] :
       {std::tuple{"Threadmill-Timeout", "threadmill-timeout", &Submission::mutable_timeout},
        {"Threadmill-Queue-Timeout", "threadmill-queue-timeout",
         &Submission::mutable_queue_timeout},
        {"Threadmill-Delay", "threadmill-delay", &Submission::mutable_delay}}) {
    const std::string& text = request.Header(key);
    if (!text.empty()) RETURN_IF_ERROR(ReadDuration(name, text, *(submission.*field)()));
  }
  return submission;
}

std::string ContentCodingOf(const HttpRequest& request) {
  const std::string coding = absl::AsciiStrToLower(request.Header("content-encoding"));
  if (coding == "x-gzip") return "gzip";
  return coding.empty() ? "identity" : coding;
}

std::optional<ByteRange> ReadRange(const std::string& header, std::int64_t size) {
  static const RE2 kSuffix(R"((?i)bytes=-(\d{1,18}))");
  static const RE2 kOpen(R"((?i)bytes=(\d{1,18})-)");
  static const RE2 kClosed(R"((?i)bytes=(\d{1,18})-(\d{1,18}))");
  std::int64_t first = 0;
  std::int64_t last = 0;
  if (header.empty()) return std::nullopt;
  if (RE2::FullMatch(header, kSuffix, &last)) return ByteRange{size - std::min(last, size), size};
  if (RE2::FullMatch(header, kOpen, &first)) return ByteRange{first, size};
  if (!RE2::FullMatch(header, kClosed, &first, &last) || last < first) return std::nullopt;
  return ByteRange{first, std::min(last + 1, size)};
}

}  // namespace threadmill::service
