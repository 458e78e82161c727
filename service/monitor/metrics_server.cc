#include "service/monitor/metrics_server.h"

#include <boost/asio/basic_socket_acceptor.hpp>
#include <boost/asio/generic/stream_protocol.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http.hpp>
#include <deque>
#include <utility>

#include <prometheus/counter.h>
#include <prometheus/registry.h>
#include <prometheus/summary.h>
#include <prometheus/text_serializer.h>

#include "service/base/fd.h"
#include "service/base/poll.h"
#include "service/config/address.h"
#include "threadmill/thread.h"

namespace threadmill::service {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using Protocol = asio::generic::stream_protocol;
using Error = boost::system::error_code;

// Past this many the oldest is closed, so that silent ones cannot keep a probe out.
constexpr std::size_t kMostConnections = 32;
constexpr std::chrono::milliseconds kAcceptDelay(10);  // After `accept` fails.

// One request and its answer.
struct MetricsExchange {
  Protocol::socket socket;
  boost::beast::flat_buffer buffer{};
  http::request<http::empty_body> request = {};
  http::response<http::string_body> response = {};
};

class BeastMetricsServer final : public MetricsServer {
 public:
  BeastMetricsServer(const prometheus::Collectable& metrics, std::function<bool()> is_ready)
      : metrics_(metrics), is_ready_(std::move(is_ready)) {}
  ~BeastMetricsServer() override { io_.stop(); }

  absl::Status Listen(const std::string& listen) {
    ASSIGN_OR_RETURN(address_, Address::Parse(listen));
    ASSIGN_OR_RETURN(Fd socket, address_.Listen());
    acceptor_.assign(Protocol(AF_UNSPEC, 0), socket.Release());
    Accept();
    ASSIGN_OR_RETURN(thread_, Thread::Start("metrics", [this] { io_.run(); }));
    return absl::OkStatus();
  }

  std::string address() const override { return address_.ToString(); }

 private:
  void Accept() {
    acceptor_.async_accept([this](Error error, Protocol::socket socket) {
      if (!error) Serve(std::make_shared<MetricsExchange>(MetricsExchange{std::move(socket)}));
      pause_.expires_after(error ? kAcceptDelay : std::chrono::milliseconds(0));
      pause_.async_wait([this](Error) { Accept(); });
    });
  }

  void Serve(const std::shared_ptr<MetricsExchange>& exchange) {
    std::erase_if(open_, [](const auto& other) { return other.expired(); });
    open_.push_back(exchange);
    if (open_.size() > kMostConnections) {
      Error ignored;
      open_.front().lock()->socket.close(ignored);  // NOLINT(*-unused-return-value)
      open_.pop_front();
    }
    const auto answer = [this, exchange](Error error, std::size_t /*size*/) {
      if (error) return;
      Answer(exchange->request, exchange->response);
      http::async_write(exchange->socket, exchange->response, [exchange](Error, std::size_t) {});
    };
    http::async_read(exchange->socket, exchange->buffer, exchange->request, answer);
  }

  void Answer(const http::request<http::empty_body>& request,
              http::response<http::string_body>& response) {
    const auto path = request.target().substr(0, request.target().find('?'));
    if (path == "/metrics" || path == "/metrics/") {
      response.set(http::field::content_type, "text/plain; version=0.0.4; charset=utf-8");
      response.body() = Scrape();
    } else if (path == "/readyz") {
      response.result(is_ready_() ? http::status::ok : http::status::service_unavailable);
    } else if (path != "/livez") {
      response.result(http::status::not_found);
    }
    response.keep_alive(false);
    response.prepare_payload();
    if (request.method() == http::verb::head) response.body().clear();
  }

  std::string Scrape() {
    const Deadline start = Clock::now();
    const prometheus::TextSerializer serializer;
    std::string page =
        serializer.Serialize(own_.Collect()) + serializer.Serialize(metrics_.Collect());
    scrapes_.Increment();
    bytes_.Increment(static_cast<double>(page.size()));
    latencies_.Observe(std::chrono::duration<double, std::micro>(Clock::now() - start).count());
    return page;
  }

  prometheus::Counter& AddCounter(const char* name, const char* help) {
    return prometheus::BuildCounter().Name(name).Help(help).Register(own_).Add({});
  }

  const prometheus::Collectable& metrics_;
  const std::function<bool()> is_ready_;
  Address address_;

  prometheus::Registry own_;
  prometheus::Counter& scrapes_ = AddCounter("exposer_scrapes_total", "Scrapes served.");
  prometheus::Counter& bytes_ =
      AddCounter("exposer_transferred_bytes_total", "Bytes sent to scrapers.");
  prometheus::Summary& latencies_ =
      prometheus::BuildSummary()
          .Name("exposer_request_latencies")
          .Help("Time to serve a scrape, in microseconds.")
          .Register(own_)
          .Add({}, prometheus::Summary::Quantiles{{0.5, 0.05}, {0.9, 0.01}, {0.99, 0.001}});

  asio::io_context io_{1};
  asio::basic_socket_acceptor<Protocol> acceptor_{io_};
  asio::steady_timer pause_{io_};
  std::deque<std::weak_ptr<MetricsExchange>> open_;  // Oldest first.
  Thread thread_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<MetricsServer>> MetricsServer::Start(
    const std::string& listen, const prometheus::Collectable& metrics,
    std::function<bool()> is_ready) {
  auto server = std::make_unique<BeastMetricsServer>(metrics, std::move(is_ready));
  RETURN_IF_ERROR(server->Listen(listen));
  return server;
}

}  // namespace threadmill::service
