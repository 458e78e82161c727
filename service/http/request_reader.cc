#include "service/http/request_reader.h"

#include <limits>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"

namespace threadmill::service {
namespace {

using ParseError = boost::beast::http::error;

Problem Malformed(const std::string& what) {
  return {400, "INVALID_REQUEST", "the request is not valid HTTP/1.1: " + what};
}

}  // namespace

RequestReader::RequestReader() {
  parser_.header_limit(kLargestHead);
  parser_.body_limit(std::numeric_limits<std::int64_t>::max());
}

std::optional<Problem> RequestReader::ReadHead(boost::beast::flat_buffer& input) {
  // Some clients end a body with a line break that its length leaves out.
  while (!parser_.got_some() && input.size() > 0 &&
         absl::ascii_isspace(*static_cast<char*>(input.data().data())))
    input.consume(1);
  if (input.size() == 0) return std::nullopt;
  boost::system::error_code error;
  const std::size_t parsed =
      parser_.put(boost::asio::buffer(input.data(), kLargestHead - head_size_), error);
  input.consume(parsed);
  head_size_ += parsed;  // The parser's own limit is for each call, not for the whole head.
  if (error == ParseError::header_limit ||
      (error == ParseError::need_more && head_size_ + input.size() >= kLargestHead)) {
    return Problem{
        431, "INVALID_REQUEST",
        absl::StrCat("the request's line and headers are past ", kLargestHead, " bytes")};
  }
  if (error == ParseError::need_more) return std::nullopt;
  if (error == ParseError::bad_version)
    return Malformed("bad version; gRPC and HTTP/2 are served at listen, not here");
  return error ? Malformed(error.message()) : CopyHead();
}

std::optional<Problem> RequestReader::CopyHead() {
  const auto& head = parser_.get();
  request_.method = std::string(head.method_string());
  std::string target(head.target());
  if (const std::size_t scheme = target.find("://");
      !target.starts_with('/') && scheme != std::string::npos) {
    target.erase(0, target.find('/', scheme + 3));
  }
  std::tie(request_.path, request_.query) =
      std::pair<std::string, std::string>(absl::StrSplit(target, absl::MaxSplits('?', 1)));
  for (const auto& field : head) {
    std::string& value = request_.headers[absl::AsciiStrToLower(std::string(field.name_string()))];
    absl::StrAppend(&value, value.empty() ? "" : ", ", std::string(field.value()));
  }
  request_.content_length = static_cast<std::int64_t>(parser_.content_length().value_or(0));
  if (takes_chunks() && head.count("host") != 1) return Malformed("it needs one Host header");
  // A proxy could otherwise see the body end elsewhere.
  if (head.count("transfer-encoding") > 0 &&
      (!absl::EqualsIgnoreCase(request_.Header("transfer-encoding"), "chunked") ||
       head.count("content-length") > 0)) {
    return Malformed("Transfer-Encoding can only be chunked, and cannot go with Content-Length");
  }
  has_head_ = true;
  return std::nullopt;
}

std::optional<Problem> RequestReader::ReadBody(boost::beast::flat_buffer& input,
                                               std::string& piece) {
  piece.resize(input.size());
  auto& room = parser_.get().body();
  room.data = piece.data();
  room.size = piece.size();
  boost::system::error_code error;
  // The parser has no limit for trailers, and throws on one of 64 KiB.
  while (!error && input.size() > 0 && !parser_.is_done())
    input.consume(parser_.put(boost::asio::buffer(input.data(), kLargestHead), error));
  piece.resize(piece.size() - room.size);
  body_size_ += piece.size();
  if (error == ParseError::need_more && input.size() >= kLargestHead)
    return Malformed("a chunk's line or the trailer is too long");
  if (!error || error == ParseError::need_more) return std::nullopt;
  return Malformed(error.message());
}

}  // namespace threadmill::service
