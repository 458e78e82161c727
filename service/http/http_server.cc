#include "service/http/http_server.h"

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/post.hpp>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "service/api/listener.h"
#include "service/http/http_connection.h"
#include "threadmill/cpus.h"

namespace threadmill::service {
namespace {

constexpr std::chrono::seconds kTickInterval(1);

class HttpLoop final : public EventLoop {
 public:
  HttpLoop(Api& api, HttpMetrics& metrics)
      : EventLoop(api.clock),
        context_{api, *this, metrics, std::bind_front(&HttpLoop::Forget, this)} {}

  absl::Status Start() {
    ASSIGN_OR_RETURN(thread_, Thread::Start("http-loop", [this] { io_.run(); }));
    return absl::OkStatus();
  }

  // Returns once every call has been destroyed.
  void Stop() {
    Post([this] {
      for (const auto& [key, connection] : connections_) connection->Cut();
      keep_running_.reset();
    });
    thread_ = Thread();
  }

  // What is posted after `Stop` is never run.
  void Post(std::function<void()> work) override { boost::asio::post(io_, std::move(work)); }
  void Defer(std::function<void()> work) override { Post(std::move(work)); }

  void Serve(int fd) {
    const absl::Status renewed = RenewTls();
    if (!renewed.ok()) {
      close(fd);
      return Log(Level::kError, "cannot serve HTTPS", {{"error", MessageOf(renewed)}});
    }
    const auto connection = std::make_shared<HttpConnection>(context_, io_, fd, tls_);
    connections_[connection.get()] = connection;
    context_.metrics.CountConnections(+1);
    connection->Start();
    ScheduleTick();
  }

 private:
  absl::Status RenewTls() {
    const std::shared_ptr<const ConfigSnapshot> snapshot = context_.api.pools.snapshot();
    if (snapshot->config.tls == tls_config_) return absl::OkStatus();
    ASSIGN_OR_RETURN(tls_, MakeTlsContext(snapshot->config.tls));
    tls_config_ = snapshot->config.tls;
    return absl::OkStatus();
  }

  void Forget(HttpConnection& connection) {
    connections_.erase(&connection);
    context_.metrics.CountConnections(-1);
  }

  // One timer for all connections costs a request less than one of its own would.
  void ScheduleTick() {
    if (connections_.empty() || std::exchange(has_timer_, true)) return;
    ServiceClock& clock = context_.api.clock;
    clock.Schedule(clock.After(kTickInterval),
                   [this, loop = shared_from_this()] { loop->Post([this] { Tick(); }); });
  }

  void Tick() {
    has_timer_ = false;
    const Deadline now = context_.api.clock.Now();
    for (const auto& [key, connection] : connections_) connection->Tick(now);
    ScheduleTick();
  }

  const HttpConnection::Context context_;
  boost::asio::io_context io_{1};
  boost::asio::executor_work_guard<boost::asio::io_context::executor_type> keep_running_{
      io_.get_executor()};
  absl::flat_hash_map<HttpConnection*, std::shared_ptr<HttpConnection>> connections_;
  TlsConfig tls_config_;
  std::shared_ptr<TlsContext> tls_;
  bool has_timer_ = false;
  Thread thread_;
};

class BeastHttpServer final : public HttpServer {
 public:
  ~BeastHttpServer() override {
    listener_.reset();
    for (const std::shared_ptr<HttpLoop>& loop : loops_) loop->Stop();
  }

  absl::Status Listen(const std::string& listen, Api& api, HttpMetrics& metrics) {
    ASSIGN_OR_RETURN(const Address address, Address::Parse(listen));
    ASSIGN_OR_RETURN(listener_, Listener::Open(address));
    for (int i = 0; i < std::max(AvailableCpus() / 4, 1); ++i) {
      RETURN_IF_ERROR(loops_.emplace_back(std::make_shared<HttpLoop>(api, metrics))->Start());
    }
    return listener_->Start([this](int /*listening_fd*/, int fd) {
      HttpLoop& loop = *loops_[accepted_++ % loops_.size()];
      loop.Post([&loop, fd] { loop.Serve(fd); });
    });
  }

  std::string address() const override { return listener_->address().ToString(); }

 private:
  std::vector<std::shared_ptr<HttpLoop>> loops_;
  std::size_t accepted_ = 0;
  std::unique_ptr<Listener> listener_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<HttpServer>> HttpServer::Start(const std::string& listen, Api& api,
                                                              HttpMetrics& metrics) {
  auto server = std::make_unique<BeastHttpServer>();
  RETURN_IF_ERROR(server->Listen(listen, api, metrics));
  return server;
}

}  // namespace threadmill::service
