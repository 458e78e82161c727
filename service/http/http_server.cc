#include "service/http/http_server.h"

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/post.hpp>
#include <future>
#include <list>

#include "service/base/log.h"
#include "service/http/http_connection.h"
#include "threadmill/cpus.h"

namespace threadmill::service {
namespace {

constexpr std::chrono::seconds kTickInterval(1);
constexpr std::size_t kMostProbeConnections = 32;

}  // namespace

class HttpLoop final : public EventLoop {
 public:
  HttpLoop(Api& api, const HttpServer::Options& options)
      : EventLoop(api.clock),
        context_{api, *this, options.router, options.metrics},
        is_for_probes_(options.is_for_probes) {}

  absl::Status Start() {
    ASSIGN_OR_RETURN(
        thread_, Thread::Start(is_for_probes_ ? "metrics" : "http-loop", [this] { io_.run(); }));
    return absl::OkStatus();
  }

  // Returns once every call has been destroyed.
  void Stop() {
    Post([this] {
      for (const auto& connection : connections_) connection->Cut();
      keep_running_.reset();
    });
    thread_ = Thread();
  }

  // What is posted after `Stop` is never run.
  void Post(std::function<void()> work) override { boost::asio::post(io_, std::move(work)); }
  void Defer(std::function<void()> work) override { Post(std::move(work)); }

  // For the listener's thread.
  void Take(int fd) {
    if (!is_for_probes_) return Post([this, fd] { Serve(fd); });
    // It waits, so that connections do not pile up, beyond their limit, behind a scrape.
    const auto served = std::make_shared<std::promise<void>>();
    Post([this, fd, served] {
      Serve(fd);
      served->set_value();
    });
    served->get_future().wait();
  }

 private:
  void Serve(int fd) {
    const absl::Status renewed = is_for_probes_ ? absl::OkStatus() : RenewTls();
    if (!renewed.ok()) {
      close(fd);
      return Log(Level::kError, "cannot serve HTTPS", {{"error", MessageOf(renewed)}});
    }
    // A connection that has been cut stays in the list for a moment.
    auto oldest = connections_.begin();
    for (auto count = connections_.size(); is_for_probes_ && count >= kMostProbeConnections;
         --count)
      (*oldest++)->Cut();
    connections_.push_back(std::make_shared<HttpConnection>(context_, io_, fd, tls_));
    connections_.back()->Start(
        [this, place = std::prev(connections_.end())] { connections_.erase(place); });
    ScheduleTick();
  }

  absl::Status RenewTls() {
    const std::shared_ptr<const ConfigSnapshot> snapshot = context_.api.pools.snapshot();
    if (snapshot->config.tls == tls_config_) return absl::OkStatus();
    ASSIGN_OR_RETURN(tls_, MakeTlsContext(snapshot->config.tls));
    tls_config_ = snapshot->config.tls;
    return absl::OkStatus();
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
    for (const auto& connection : connections_) connection->Tick(now);
    ScheduleTick();
  }

  const HttpConnection::Context context_;
  const bool is_for_probes_;
  boost::asio::io_context io_{1};
  boost::asio::executor_work_guard<boost::asio::io_context::executor_type> keep_running_{
      io_.get_executor()};
  std::list<std::shared_ptr<HttpConnection>> connections_;  // Oldest first.
  TlsConfig tls_config_;
  std::shared_ptr<TlsContext> tls_;
  bool has_timer_ = false;
  Thread thread_;
};

absl::StatusOr<std::unique_ptr<HttpServer>> HttpServer::Start(const Options& options, Api& api) {
  auto server = std::make_unique<HttpServer>();
  ASSIGN_OR_RETURN(server->listener_, Listener::Open(options.listen));
  for (int i = options.is_for_probes ? 1 : std::max(AvailableCpus() / 4, 1); i > 0; --i) {
    RETURN_IF_ERROR(server->loops_.emplace_back(std::make_shared<HttpLoop>(api, options))->Start());
  }
  const auto take = [&self = *server](int /*listening_fd*/, int fd) {
    self.loops_[self.accepted_++ % self.loops_.size()]->Take(fd);
  };
  RETURN_IF_ERROR(server->listener_->Start(take, /*spares_descriptors=*/!options.is_for_probes));
  return server;
}

HttpServer::~HttpServer() {
  listener_.reset();
  for (const std::shared_ptr<HttpLoop>& loop : loops_) loop->Stop();
}

}  // namespace threadmill::service
