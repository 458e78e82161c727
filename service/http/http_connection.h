// One client connection, on which requests are answered in turn.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "service/http/request_reader.h"
#include "service/http/router.h"
#include "service/http/socket_stream.h"
#include "service/monitor/http_metrics.h"

namespace threadmill::service {

// It has a read under way whenever its input has room, and so notices a client that leaves.
// For its loop's thread alone.
class HttpConnection final : public Exchange, public std::enable_shared_from_this<HttpConnection> {
 public:
  struct Context {
    Api& api;
    EventLoop& loop;
    Router router;
    HttpMetrics* metrics;  // It may be null.
  };

  HttpConnection(const Context& context, boost::asio::io_context& io, int fd,
                 std::shared_ptr<TlsContext> tls)
      : context_(context), stream_(io, fd, std::move(tls)) {}

  void Start(std::function<void()> on_closed);
  // Acts on the time limits.
  void Tick(Deadline now);

  Api& api() const override { return context_.api; }
  EventLoop& loop() const override { return context_.loop; }
  const HttpRequest& request() const override { return reader_->request(); }
  void ReadBody() override;
  void WakeAfter(Duration span) override { response_.wake_at = api().clock.After(span); }
  void SetRoute(std::string_view route) override { response_.route = route; }
  void Keep(ClientPermits::Permit permit) override {
    response_.closes |= permit == nullptr;
    permit_ = std::move(permit);
  }
  void AddHeader(const char* name, std::string_view value) override;
  void Begin(int status, std::optional<std::int64_t> length) override;
  bool has_begun() const override { return response_.has_begun; }
  void Write(std::string_view bytes, bool is_last) override;
  void Cut() override;

 private:
  struct Response {
    std::string_view route = "other";
    std::string headers;
    bool has_begun = false;
    bool is_chunked = false;
    bool is_whole = false;
    bool closes = false;
    bool has_continued = false;
    Deadline wake_at = kNever;
  };

  // Parses what has come, and reads more.
  void Pump();
  void ParseHead();
  void ParseBody();
  void OnRead(bool ok, std::size_t size);
  void Flush();
  void OnWritten(bool ok);
  void EndExchange();
  // For a request that cannot be read on.
  void Refuse(const Problem& problem);
  void DropResponder();

  const Context& context_;
  SocketStream stream_;
  std::function<void()> on_closed_;
  Deadline too_old_at_ = kNever;  // From then on, a response is its last.
  bool is_closed_ = false;
  bool is_lingering_ = false;  // Its last response is out, and input is dropped until it ends.

  boost::beast::flat_buffer input_;
  std::string landing_;  // Where the read that is under way puts its bytes.
  bool is_reading_ = false;
  std::optional<RequestReader> reader_{std::in_place};
  bool is_idle_ = false;  // Between requests.
  bool wants_body_ = false;
  std::size_t progress_ = 0;  // Of the body, since its deadline was set.
  Deadline read_deadline_ = kNever;

  std::shared_ptr<Responder> responder_;
  ClientPermits::Permit permit_;
  Response response_;
  std::string unsent_;
  std::string sending_;
  std::size_t sent_ = 0;  // Of `sending_`.
  bool is_writing_ = false;
  Deadline write_deadline_ = kNever;
};

}  // namespace threadmill::service
