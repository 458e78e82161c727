#include "service/rpc/server.h"

#include <algorithm>
#include <limits>
#include <list>
#include <thread>
#include <vector>

#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include "google/protobuf/descriptor.h"
#include "service/base/status.h"
#include "service/config/address.h"
#include "service/rpc/health.h"
#include "service/rpc/methods.h"
#include "service/rpc/submit_stream.h"
#include "threadmill/cpus.h"

namespace threadmill::service {
namespace {

using std::chrono_literals::operator""ms;
using std::chrono_literals::operator""s;

// A second loop on a small machine only takes time from the first.
constexpr int kCpusPerLoop = 4;
// On exit: how long clients get to read their replies, and then to close their connections.
constexpr auto kReplyGrace = 5s;
constexpr auto kCloseGrace = 200ms;

template <auto Service, auto Request>
Method Unary(const char* service, const char* name, UnaryCall::Body body) {
  static constexpr UnaryCall::Requester kRequester =
      [](Backend& backend, auto* context, auto* request, auto* writer, auto* queue, void* tag) {
        (backend.*Service.*Request)(context, request, writer, queue, queue, tag);
      };
  return {service, name, [body](Backend& backend, Loop& loop) {
            return std::make_shared<UnaryCall>(backend, loop, kRequester, body);
          }};
}

const std::vector<Method>& AllMethods() {
  constexpr auto kApi = &Backend::api;
  const char* api = Api::service_full_name();
  const char* health = Health::service_full_name();
  static const std::vector<Method> kMethods = {
      Unary<kApi, &RawApi::RequestSubmit>(api, "Submit", methods::Submit),
      Unary<kApi, &RawApi::RequestShutdown>(api, "Shutdown", methods::Shutdown),
      Unary<kApi, &RawApi::RequestStats>(api, "Stats", methods::Stats),
      {api, "SubmitStream", MakeSubmitStream},
      Unary<kApi, &RawApi::RequestGetTask>(api, "GetTask", methods::GetTask),
      Unary<kApi, &RawApi::RequestCancelTask>(api, "CancelTask", methods::CancelTask),
      Unary<kApi, &RawApi::RequestListTasks>(api, "ListTasks", methods::ListTasks),
      Unary<kApi, &RawApi::RequestUpdatePool>(api, "UpdatePool", methods::UpdatePool),
      Unary<&Backend::health, &RawHealth::RequestCheck>(health, "Check", CheckHealth),
      {health, "Watch", MakeHealthWatch},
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
    // gRPC's own wait would last as long as any idle client keeps its connection.
    const Deadline deadline = After(kReplyGrace);
    while (backend_.calls_in_flight > 0 && Clock::now() < deadline)
      std::this_thread::sleep_for(1ms);
    server_->Shutdown(std::chrono::system_clock::now() + kCloseGrace);
    backend_.reader.reset();
    backend_.changer.reset();
    loops_.clear();
  }

  absl::Status Listen(const Config& config, CallMetrics& metrics) {
    ASSIGN_OR_RETURN(Address address, Address::Parse(config.listen));
    RETURN_IF_ERROR(address.CheckFree());
    ASSIGN_OR_RETURN(backend_.reader, MakeHelper("reader"));
    ASSIGN_OR_RETURN(backend_.changer, MakeHelper("changer"));

    grpc::reflection::InitProtoReflectionServerBuilderPlugin();
    grpc::ServerBuilder builder;
    SetChannelOptions(config, builder);
    builder.AddListeningPort(config.listen, grpc::InsecureServerCredentials(), &address.port);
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
