#include "service/http/http_connection.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "absl/strings/match.h"
#include "absl/time/time.h"
#include "service/api/upload.h"

namespace threadmill::service {
namespace {

constexpr std::chrono::seconds kHeadTimeout(10);  // It includes the TLS handshake.
// In that time a body must bring `kLeastProgress`, and a client must take `kLargestWrite`.
constexpr std::chrono::seconds kStallTimeout(60);
constexpr std::size_t kLeastProgress = kKiB;
constexpr std::size_t kLargestWrite = 256 * kKiB;
// Closing with input unread would reset the connection, and could lose the response.
constexpr std::chrono::seconds kLingerTimeout(5);

constexpr std::size_t kUsualHeadSize = 400;  // Of a response.
constexpr std::size_t kSmallRead = 2 * kKiB;
constexpr std::size_t kLargeRead = 64 * kKiB;

}  // namespace

void HttpConnection::Start(std::function<void()> on_closed) {
  on_closed_ = std::move(on_closed);
  if (context_.metrics != nullptr) context_.metrics->CountConnections(+1);
  if (const Duration age = api().pools.snapshot()->config.max_connection_age; age > Duration())
    too_old_at_ = api().clock.After(age);
  read_deadline_ = api().clock.After(kHeadTimeout);
  is_reading_ = true;
  stream_.Greet([self = shared_from_this()](SocketStream::Greeting greeting) {
    if (greeting == SocketStream::Greeting::kFailed) return self->Cut();
    self->is_reading_ = false;
    if (greeting == SocketStream::Greeting::kWasPlainHttp) {
      return self->Refuse({400, "INVALID_REQUEST", "this port serves TLS; use https"});
    }
    self->Pump();
  });
}

void HttpConnection::Tick(Deadline now) {
  if (now >= write_deadline_) return Cut();
  // With its input full it has no read under way to tell it.
  if (!is_reading_ && !response_.is_whole && stream_.HasPeerLeft()) return Cut();
  if (now >= response_.wake_at && responder_) {
    response_.wake_at = kNever;
    responder_->OnTimer();
  }
  if (now < read_deadline_) return;
  if (is_idle_ || is_lingering_ || !reader_->has_begun()) return Cut();
  Refuse({408, "REQUEST_TIMEOUT",
          reader_->has_head() ? "the body brought less than 1 KiB in 60 s"
                              : "the headers did not come within 10 s"});
}

void HttpConnection::Pump() {
  if (is_closed_) return;
  if (is_lingering_ || response_.closes) {
    input_.clear();
  } else if (!reader_->has_head()) {
    ParseHead();
  } else if (wants_body_) {
    ParseBody();
  }
  if (is_closed_ || is_reading_ || input_.size() >= RequestReader::kLargestHead) return;
  is_reading_ = true;
  // A read may wait for long, so its buffer is large only for bytes that have arrived already.
  const bool reads_much = wants_body_ && reader_->ExpectsMoreThan(kSmallRead, input_.size()) &&
                          !Upload::IsSpoolBehind(api());
  const std::size_t size =
      reads_much ? std::clamp(stream_.Available(), kSmallRead, kLargeRead) : kSmallRead;
  if (landing_.size() != size) std::string(size, '\0').swap(landing_);
  if (size == kSmallRead && input_.capacity() > input_.size() + 2 * kSmallRead)
    input_.shrink_to_fit();
  stream_.ReadSome(boost::asio::buffer(landing_),
                   std::bind_front(&HttpConnection::OnRead, shared_from_this()));
}

void HttpConnection::OnRead(bool ok, std::size_t size) {
  is_reading_ = false;
  // What was owed in full is still sent to a client that has only ended its input.
  if (!ok && response_.is_whole && is_writing_) {
    response_.closes = true;
    return;
  }
  if (!ok) return Cut();
  input_.commit(
      boost::asio::buffer_copy(input_.prepare(size), boost::asio::buffer(landing_, size)));
  progress_ += size;
  Pump();
}

void HttpConnection::ParseHead() {
  if (input_.size() > 0 && std::exchange(is_idle_, false))
    read_deadline_ = api().clock.After(kHeadTimeout);
  if (const std::optional<Problem> problem = reader_->ReadHead(input_)) return Refuse(*problem);
  if (!reader_->has_head()) return;
  read_deadline_ = kNever;
  permit_ = nullptr;  // Behind a proxy, each request may be another client's.
  responder_ = context_.router(*this);
  if (responder_) responder_->Start();
}

void HttpConnection::ReadBody() {
  wants_body_ = true;
  if (!std::exchange(response_.has_continued, true) && !reader_->is_done() &&
      reader_->takes_chunks() &&
      absl::EqualsIgnoreCase(request().Header("expect"), "100-continue")) {
    unsent_ += "HTTP/1.1 100 Continue\r\n\r\n";
    Flush();
  }
  if (read_deadline_ == kNever) read_deadline_ = api().clock.After(kStallTimeout);
  loop().Defer([self = shared_from_this()] { self->Pump(); });
}

void HttpConnection::ParseBody() {
  std::string piece;
  if (const std::optional<Problem> problem = reader_->ReadBody(input_, piece))
    return Refuse(*problem);
  if (progress_ >= kLeastProgress || reader_->is_done()) {
    progress_ = 0;
    read_deadline_ =
        reader_->is_done() || !piece.empty() ? kNever : api().clock.After(kStallTimeout);
  }
  if (piece.empty() && !reader_->is_done()) return;
  wants_body_ = false;
  responder_->OnBody(std::move(piece));
}

void HttpConnection::AddHeader(const char* name, std::string_view value) {
  response_.headers.reserve(kUsualHeadSize);
  ((response_.headers += name) += ": ").append(value) += "\r\n";
}

void HttpConnection::Begin(int status, std::optional<std::int64_t> length) {
  wants_body_ = false;
  read_deadline_ = kNever;
  // The rest of a refused request is dropped if it is all here, so that the connection can go on.
  if (std::string unwanted; !response_.closes && reader_->has_head()) {
    response_.closes = reader_->ReadBody(input_, unwanted).has_value();
  }
  response_.has_begun = true;
  response_.is_chunked = !length && reader_->takes_chunks();
  response_.closes |= !reader_->is_done() || !reader_->keeps_alive() || api().closing ||
                      api().clock.Now() >= too_old_at_ || (!length && !response_.is_chunked);
  if (context_.metrics != nullptr) context_.metrics->CountRequest(response_.route, status);

  thread_local std::pair<std::int64_t, std::string> date;
  if (const absl::Time now = api().clock.WallTime();
      std::exchange(date.first, absl::ToUnixSeconds(now)) != date.first) {
    date.second = absl::FormatTime("%a, %d %b %Y %H:%M:%S GMT", now, absl::UTCTimeZone());
  }
  if (length && status != 204) AddHeader("Content-Length", std::to_string(*length));
  if (response_.is_chunked) AddHeader("Transfer-Encoding", "chunked");
  if (response_.closes || !reader_->takes_chunks())
    AddHeader("Connection", response_.closes ? "close" : "keep-alive");
  unsent_.reserve(2 * kUsualHeadSize);
  absl::StrAppend(&unsent_, "HTTP/1.1 ", status, " ", StatusPhrase(status),
                  "\r\nDate: ", date.second,
                  "\r\nCache-Control: no-store\r\nX-Content-Type-Options: nosniff\r\n",
                  response_.headers, "\r\n");
}

void HttpConnection::Write(std::string_view bytes, bool is_last) {
  if (response_.is_whole) return;
  const bool is_head = request().method == "HEAD";
  response_.is_whole = is_last || is_head;
  if (!is_head && !response_.is_chunked) unsent_ += bytes;
  if (!is_head && response_.is_chunked) {
    if (!bytes.empty())
      (unsent_ += absl::StrCat(absl::Hex(bytes.size()), "\r\n")).append(bytes) += "\r\n";
    if (is_last) unsent_ += "0\r\n\r\n";
  }
  Flush();
}

void HttpConnection::Flush() {
  if (is_closed_ || std::exchange(is_writing_, true)) return;
  if (sent_ == sending_.size()) {
    sending_ = std::exchange(unsent_, {});
    sent_ = 0;
  }
  const std::size_t size = std::min(sending_.size() - sent_, kLargestWrite);
  write_deadline_ = api().clock.After(kStallTimeout);
  stream_.WriteAll(
      boost::asio::buffer(sending_.data() + std::exchange(sent_, sent_ + size), size),
      [self = shared_from_this()](bool ok, std::size_t /*size*/) { self->OnWritten(ok); });
}

void HttpConnection::OnWritten(bool ok) {
  is_writing_ = false;
  write_deadline_ = kNever;
  if (!ok || is_closed_) return Cut();
  if (sent_ < sending_.size() || !unsent_.empty()) return Flush();
  std::string().swap(sending_);
  sent_ = 0;
  if (response_.is_whole) return EndExchange();
  if (responder_ && response_.has_begun) responder_->OnSent();
}

void HttpConnection::EndExchange() {
  DropResponder();
  is_lingering_ = std::exchange(response_, {}).closes;
  is_idle_ = true;
  progress_ = 0;
  reader_.emplace();
  if (input_.capacity() > kSmallRead) input_.shrink_to_fit();
  const Duration wait =
      is_lingering_ ? kLingerTimeout : api().pools.snapshot()->config.http_idle_timeout;
  read_deadline_ = wait > Duration() ? api().clock.After(wait) : kNever;
  if (is_lingering_) stream_.EndOutput();
  Pump();
}

void HttpConnection::Refuse(const Problem& problem) {
  DropResponder();
  if (response_.has_begun) return Cut();
  response_.closes = true;
  RespondWith(*this, problem);
}

void HttpConnection::DropResponder() {
  wants_body_ = false;
  if (const std::shared_ptr<Responder> responder = std::exchange(responder_, nullptr))
    responder->OnGone();
}

void HttpConnection::Cut() {
  if (std::exchange(is_closed_, true)) return;
  stream_.Close();
  permit_ = nullptr;
  read_deadline_ = write_deadline_ = response_.wake_at = kNever;
  loop().Defer([self = shared_from_this()] {
    self->DropResponder();
    if (self->context_.metrics != nullptr) self->context_.metrics->CountConnections(-1);
    self->on_closed_();
  });
}

}  // namespace threadmill::service
