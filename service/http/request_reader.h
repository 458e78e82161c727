// Turns the bytes of one HTTP/1.1 request into its head and the pieces of its body.
#pragma once

#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/buffer_body.hpp>
#include <boost/beast/http/parser.hpp>
#include <optional>
#include <string>

#include "service/http/problem.h"

namespace threadmill::service {

class RequestReader {
 public:
  static constexpr std::size_t kLargestHead = 32 * kKiB;

  RequestReader();

  // Each takes what it can from `input`, and returns what is wrong with that, if anything is.
  std::optional<Problem> ReadHead(boost::beast::flat_buffer& input);
  std::optional<Problem> ReadBody(boost::beast::flat_buffer& input, std::string& piece);

  bool has_begun() const { return parser_.got_some(); }
  bool has_head() const { return has_head_; }
  bool is_done() const { return has_head_ && parser_.is_done(); }
  // Whether the body seems to have more than `size` bytes to come, after the `unparsed` ones.
  bool ExpectsMoreThan(std::size_t size, std::size_t unparsed) const {
    if (!has_head_ || parser_.is_done()) return false;
    return parser_.chunked() ? body_size_ > size
                             : parser_.content_length_remaining().value_or(0) > unparsed + size;
  }
  // These need the head.
  const HttpRequest& request() const { return request_; }
  bool keeps_alive() const { return has_head_ && parser_.keep_alive(); }
  bool takes_chunks() const { return parser_.get().version() >= 11; }

 private:
  std::optional<Problem> CopyHead();

  boost::beast::http::request_parser<boost::beast::http::buffer_body> parser_;
  HttpRequest request_;
  std::size_t head_size_ = 0;
  std::size_t body_size_ = 0;
  bool has_head_ = false;
};

}  // namespace threadmill::service
