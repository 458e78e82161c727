#include "service/rpc/server.h"

#include <algorithm>
#include <limits>
#include <list>
#include <thread>
#include <vector>

#include <grpc/support/log.h>
#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include "google/protobuf/descriptor.h"
#include "service/base/log.h"
#include "service/base/status.h"
#include "service/config/address.h"
#include "service/rpc/hang_up.h"
#include "service/rpc/health.h"
#include "service/rpc/methods.h"
#include "service/rpc/submit_stream.h"
#include "service/rpc/tls.h"
#include "threadmill/cpus.h"

namespace threadmill::service {
namespace {

using std::chrono_literals::operator""ms;
using std::chrono_literals::operator""s;

// A second loop on a small machine only takes time from the first.
constexpr int kCpusPerLoop = 4;
// On exit: how long replies get to leave the process, and then to reach their clients.
constexpr auto kReplyGrace = 5s;
constexpr auto kCloseGrace = 200ms;
// gRPC gives each open reflection stream a thread, and reflection needs no token.
constexpr int kReflectionThreads = 16;

template <auto Service, auto Request>
Method Unary(const char* service, const char* name, Access access, UnaryCall::Body body) {
  static constexpr UnaryCall::Requester kRequester =
      [](Backend& backend, auto* context, auto* request, auto* writer, auto* queue, void* tag) {
        (backend.*Service.*Request)(context, request, writer, queue, queue, tag);
      };
  return {service, name, access, [body](Backend& backend, Loop& loop) {
            return std::make_shared<UnaryCall>(backend, loop, kRequester, body);
          }};
}

const std::vector<Method>& AllMethods() {
  using enum Access;
  constexpr auto kApi = &Backend::api;
  const char* api = Api::service_full_name();
  const char* health = Health::service_full_name();
  static const std::vector<Method> kMethods = {
      Unary<kApi, &RawApi::RequestSubmit>(api, "Submit", kClient, methods::Submit),
      Unary<kApi, &RawApi::RequestShutdown>(api, "Shutdown", kAdmin, methods::Shutdown),
      Unary<kApi, &RawApi::RequestStats>(api, "Stats", kClient, methods::Stats),
      {api, "SubmitStream", kClient, MakeSubmitStream},
      Unary<kApi, &RawApi::RequestGetTask>(api, "GetTask", kClient, methods::GetTask),
      Unary<kApi, &RawApi::RequestCancelTask>(api, "CancelTask", kClient, methods::CancelTask),
      Unary<kApi, &RawApi::RequestListTasks>(api, "ListTasks", kClient, methods::ListTasks),
      Unary<kApi, &RawApi::RequestUpdatePool>(api, "UpdatePool", kAdmin, methods::UpdatePool),
      Unary<&Backend::health, &RawHealth::RequestCheck>(health, "Check", kAnyone, CheckHealth),
      {health, "Watch", kAnyone, MakeHealthWatch},
  };
  return kMethods;
}

CallMetrics::Method& AddTo(CallMetrics& metrics, const Method& method) {
  const google::protobuf::MethodDescriptor& declared =
      *google::protobuf::DescriptorPool::generated_pool()->FindMethodByName(
          absl::StrCat(method.service, ".", method.name));
  return metrics.Add(method.service, method.name, declared.client_streaming(),
                     declared.server_streaming());
}

absl::StatusOr<std::unique_ptr<ThreadPoolExecutor>> MakeHelper(const char* name) {
  return ThreadPoolExecutor::Create({.core_size = 1, .prestart = true, .name = name});
}

void SetChannelOptions(const Config& config, grpc::ServerBuilder& builder) {
  // Or a second server would share the port without a word.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  // gRPC applies its limit only once it has the whole message, and its error names no field.
  builder.SetMaxReceiveMessageSize(-1);
  builder.SetResourceQuota(grpc::ResourceQuota().SetMaxThreads(kReflectionThreads));
  if (config.max_connection_age > Duration()) {
    const std::int64_t age = std::clamp<std::int64_t>(config.max_connection_age / 1ms, 1,
                                                      std::numeric_limits<int>::max());
    builder.AddChannelArgument(GRPC_ARG_MAX_CONNECTION_AGE_MS, static_cast<int>(age));
  }
}

class Server final : public RpcServer {
 public:
  explicit Server(TaskService& tasks) : backend_(tasks) {}

  ~Server() override {
    if (!server_) return;
    backend_.closing = true;
    backend_.tasks.control().news().Publish();
    const Deadline deadline = After(kReplyGrace);
    while (backend_.calls_in_flight > 0 && Clock::now() < deadline)
      std::this_thread::sleep_for(1ms);
    std::this_thread::sleep_for(kCloseGrace);
    HangUp(*server_, loops_);
    backend_.reader.reset();
    backend_.changer.reset();
    loops_.clear();
  }

  absl::Status Listen(const Config& config, CallMetrics& metrics) {
    ASSIGN_OR_RETURN(Address address, Address::Parse(config.listen));
    RETURN_IF_ERROR(address.CheckFree());
    ASSIGN_OR_RETURN(backend_.reader, MakeHelper("reader"));
    ASSIGN_OR_RETURN(backend_.changer, MakeHelper("changer"));

    // Such as failed handshakes, which would otherwise break the log's format.
    gpr_set_log_function([](gpr_log_func_args* entry) {
      Log(entry->severity == GPR_LOG_SEVERITY_ERROR ? Level::kWarning : Level::kInfo,
          "gRPC reports", {{"report", Shortened(entry->message)}});
    });
    credentials_ =
        MakeCredentials([this] { return backend_.tasks.control().layout()->config.tls; });
    grpc::reflection::InitProtoReflectionServerBuilderPlugin();
    grpc::ServerBuilder builder;
    SetChannelOptions(config, builder);
    builder.AddListeningPort(config.listen, credentials_, &address.port);
    builder.RegisterService(&backend_.api).RegisterService(&backend_.health);
    for (int i = std::max(AvailableCpus() / kCpusPerLoop, 1); i > 0; --i) {
      RETURN_IF_ERROR(loops_.emplace_back(builder.AddCompletionQueue()).Start());
    }
    server_ = builder.BuildAndStart();
    if (!server_) return Invalid("cannot listen on ", config.listen);
    address_ = address.ToString();
    for (const Method& method : AllMethods()) {
      CallMetrics::Method& counters = AddTo(metrics, method);
      for (Loop& loop : loops_) Call::Listen(method, counters, backend_, loop);
    }
    return absl::OkStatus();
  }

  const std::string& address() const override { return address_; }

 private:
  Backend backend_;
  std::shared_ptr<grpc::ServerCredentials> credentials_;
  std::unique_ptr<grpc::Server> server_;
  std::list<Loop> loops_;
  std::string address_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<RpcServer>> RpcServer::Start(const Config& config,
                                                            TaskService& tasks,
                                                            CallMetrics& metrics) {
  auto server = std::make_unique<Server>(tasks);
  RETURN_IF_ERROR(server->Listen(config, metrics));
  return server;
}

}  // namespace threadmill::service
