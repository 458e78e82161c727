#include "service/grpc/grpc_server.h"

#include <algorithm>
#include <future>
#include <limits>
#include <map>
#include <memory>
#include <thread>
#include <vector>

#include <grpc/grpc.h>
#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include "google/protobuf/descriptor.h"
#include "service/api/listener.h"
#include "service/base/grpc_log.h"
#include "service/base/log.h"
#include "service/grpc/grpc_call.h"
#include "service/grpc/keepalive.h"
#include "service/grpc/loop.h"
#include "service/grpc/tls.h"
#include "threadmill/cpus.h"

namespace threadmill::service {
namespace {

using std::chrono_literals::operator""ms;

// A second loop on a small machine only takes time from the first.
constexpr int kCpusPerLoop = 4;
// On exit: how long replies that have left the process get to reach their clients.
constexpr auto kCloseGrace = 200ms;
// gRPC gives each open reflection stream a thread, and reflection needs no token.
constexpr int kReflectionThreads = 16;
// What a client may send on a call before the server reads it.
constexpr int kUnreadBytes = 128 * kKiB;
// A connection that says nothing gives up its descriptor after this.
constexpr int kHandshakeMilliseconds = 10'000;

CallMetrics::Method& AddTo(CallMetrics& metrics, const Operation& method) {
  const google::protobuf::MethodDescriptor& declared =
      *google::protobuf::DescriptorPool::generated_pool()->FindMethodByName(
          absl::StrCat(method.service, ".", method.name));
  return metrics.Add(method.service, method.name, declared.client_streaming(),
                     declared.server_streaming());
}

void SetChannelOptions(const Config& config, grpc::ServerBuilder& builder) {
  // Left to itself, gRPC widens every call's window to megabytes.
  builder.AddChannelArgument(GRPC_ARG_HTTP2_BDP_PROBE, 0);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, kUnreadBytes);
  builder.AddChannelArgument(GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS, kHandshakeMilliseconds);
  builder.AddChannelArgument(GRPC_ARG_ENABLE_CHANNELZ, 0);  // Nothing serves what it counts.
  // gRPC applies its limit only once it has the whole message, and its error names no field.
  builder.SetMaxReceiveMessageSize(-1);
  builder.AddChannelArgument(GRPC_ARG_ENABLE_PER_MESSAGE_DECOMPRESSION, 0);  // See `Inflate`.
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PING_STRIKES, 0);  // Clients may ping at any rate.
  for (const auto& [name, value] : kKeepaliveArguments) builder.AddChannelArgument(name, value);
  const auto set_limit = [&builder](const char* name, Duration span) {
    if (span == Duration()) return;
    const auto most = std::numeric_limits<int>::max();
    builder.AddChannelArgument(name,
                               static_cast<int>(std::clamp<std::int64_t>(span / 1ms, 1, most)));
  };
  set_limit(GRPC_ARG_MAX_CONNECTION_AGE_MS, config.max_connection_age);
  set_limit(GRPC_ARG_MAX_CONNECTION_AGE_GRACE_MS, config.max_connection_age_grace);
}

// The last resort: past this much in calls and their buffers, gRPC cancels some, whoever's they
// are.
std::size_t TransportMemory(const Limits& limits) {
  return static_cast<std::size_t>(limits.pending_size) + 4 * limits.payload_size + 256 * kMiB;
}

// Such as failed handshakes, which would otherwise break the log's format.
void LogForGrpc(bool is_error, const std::string& message) {
  Log(is_error ? Level::kWarning : Level::kInfo, "gRPC reports", {{"report", Shortened(message)}});
}

using Loops = std::vector<std::shared_ptr<Loop>>;

// Closes every connection, and shuts `server` down. A call that is under way fails
// as UNAVAILABLE. `loops` are all of the server's, and must be running.
//
// `Server::Shutdown` stops taking calls before it tells clients so, and answers those that arrive
// in between with CANCELLED, which clients do not retry. So the connections are closed first.
// One that was still shaking hands could yet bring a call, but only the loops read, and they are
// held until that is closed too.
void HangUp(grpc::Server& server, const Loops& loops) {
  std::promise<void> closed;
  const std::shared_future<void> release = closed.get_future();
  for (const std::shared_ptr<Loop>& loop : loops) {
    const auto held = std::make_shared<std::promise<void>>();
    const std::future<void> arrival = held->get_future();
    loop->Post([held, release] {
      held->set_value();
      release.wait();
    });
    arrival.wait();
  }
  grpc_server_cancel_all_calls(server.c_server());
  // Unlike `Shutdown`, this does not wait for the loops to let go of their calls.
  grpc_completion_queue* const queue = grpc_completion_queue_create_for_pluck(nullptr);
  grpc_server_shutdown_and_notify(server.c_server(), queue, queue);
  closed.set_value();

  server.Shutdown(gpr_inf_past(GPR_CLOCK_MONOTONIC));
  grpc_completion_queue_pluck(queue, queue, gpr_inf_future(GPR_CLOCK_MONOTONIC), nullptr);
  grpc_completion_queue_destroy(queue);
}

class GrpcServerImpl final : public GrpcServer {
 public:
  explicit GrpcServerImpl(Api& api) : api_(api) {}

  ~GrpcServerImpl() override {
    if (server_) {
      std::this_thread::sleep_for(kCloseGrace);
      listener_.reset();
      app_listener_.reset();
      HangUp(*server_, loops_);
    }
    for (const std::shared_ptr<Loop>& loop : loops_) loop->Stop();
  }

  absl::Status Listen(const Config& config, CallMetrics& metrics) {
    ASSIGN_OR_RETURN(listener_, Listener::Open(config.listen));

    grpc::reflection::InitProtoReflectionServerBuilderPlugin();
    guard_->WatchReflection();
    grpc::ServerBuilder builder;
    SetChannelOptions(config, builder);
    LimitResources(builder);
    AddMethods(metrics, builder);
    constexpr auto kFromFd =
        grpc::ServerBuilder::experimental_type::ExternalConnectionType::FROM_FD;
    acceptor_ = builder.experimental().AddExternalConnectionAcceptor(
        kFromFd, MakeCredentials([this] { return api_.pools.snapshot()->config.tls; }));
    app_acceptor_ = builder.experimental().AddExternalConnectionAcceptor(
        kFromFd, grpc::InsecureServerCredentials());
    for (int i = std::max(AvailableCpus() / kCpusPerLoop, 1); i > 0; --i) {
      loops_.push_back(
          std::make_shared<Loop>(api_.clock, connections_, builder.AddCompletionQueue()));
      RETURN_IF_ERROR(loops_.back()->Start());
    }
    server_ = builder.BuildAndStart();
    if (!server_) return Invalid("gRPC cannot serve on ", config.listen);
    for (const Endpoint& endpoint : endpoints_) {
      for (const std::shared_ptr<Loop>& loop : loops_) AcceptCalls(endpoint, api_, *loop);
    }
    return Accept(*listener_, *acceptor_);
  }

  absl::Status ListenForApps(const std::string& address) override {
    if (app_listener_) return absl::OkStatus();
    ASSIGN_OR_RETURN(app_listener_,
                     Named("the socket for apps, in TMPDIR,", Listener::Open(address)));
    return Accept(*app_listener_, *app_acceptor_);
  }

  std::string address() const override { return listener_->address(); }

 private:
  using Acceptor = grpc::experimental::ExternalConnectionAcceptor;

  absl::Status Accept(Listener& listener, Acceptor& acceptor) {
    return listener.Start([this, &acceptor](int listening_fd, int fd) {
      Acceptor::NewConnectionParameters connection;
      connection.listener_fd = listening_fd;
      connection.fd = fd;
      connections_.OnAccepted(fd);
      acceptor.HandleNewConnection(&connection);
    });
  }

  void LimitResources(grpc::ServerBuilder& builder) {
    const auto resize = [this] {
      quota_.Resize(TransportMemory(api_.pools.snapshot()->config.limits));
    };
    resize();
    on_reload_.emplace(api_.events, std::vector{Event::kConfigApplied}, resize);
    builder.SetResourceQuota(quota_.SetMaxThreads(kReflectionThreads));
  }

  void AddMethods(CallMetrics& metrics, grpc::ServerBuilder& builder) {
    for (const auto* operations : {&AllOperations(), &WorkerOperations(), &HealthOperations()}) {
      for (const Operation& method : *operations) {
        RawService& service = services_[method.service];
        const int index = service.Add(absl::StrCat("/", method.service, "/", method.name));
        ReceiveGuard* const guard = method.access == Access::kAnyone   ? guard_.get()
                                    : method.access == Access::kWorker ? worker_guard_.get()
                                                                       : nullptr;
        endpoints_.push_back({method, service, index, AddTo(metrics, method), guard});
      }
    }
    for (auto& [name, service] : services_) builder.RegisterService(&service);
  }

  Api& api_;
  ConnectionTable connections_;
  const std::shared_ptr<ReceiveGuard> guard_ =
      std::make_shared<ReceiveGuard>(api_.clock, connections_, kLargestOpenRequest, 5ms);
  // It has a call for each worker, and a proxy may have put several on one connection.
  const std::shared_ptr<ReceiveGuard> worker_guard_ =
      std::make_shared<ReceiveGuard>(api_.clock, connections_, 64 * kMiB, 100ms);
  grpc::ResourceQuota quota_;
  std::optional<EventBus::Subscription> on_reload_;
  std::map<std::string, RawService> services_;
  std::vector<Endpoint> endpoints_;
  std::unique_ptr<Acceptor> acceptor_;
  std::unique_ptr<Acceptor> app_acceptor_;
  std::unique_ptr<grpc::Server> server_;
  Loops loops_;
  std::unique_ptr<Listener> listener_;
  std::unique_ptr<Listener> app_listener_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<GrpcServer>> GrpcServer::Start(const Config& config, Api& api,
                                                              CallMetrics& metrics) {
  DivertGrpcLog<LogForGrpc>();
  // Never undone: gRPC's shutdown waits for ever for a timer thread that it once failed to start.
  grpc_init();
  auto server = std::make_unique<GrpcServerImpl>(api);
  RETURN_IF_ERROR(server->Listen(config, metrics));
  return server;
}

}  // namespace threadmill::service
