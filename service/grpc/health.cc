// The standard health service.
#include <string>

#include "grpc/health/v1/health.pb.h"
#include "service/base/status.h"
#include "service/base/text.h"
#include "service/grpc/grpc_call.h"

namespace threadmill::service {
namespace {

using grpc::health::v1::HealthCheckRequest;
using grpc::health::v1::HealthCheckResponse;

HealthCheckResponse HealthOf(const std::string& service, const Api& api) {
  HealthCheckResponse response;
  if (service == "liveness") {
    response.set_status(HealthCheckResponse::SERVING);
  } else if (service.empty() || service == kApiService) {
    response.set_status(api.pools.Probe() ? HealthCheckResponse::SERVING
                                          : HealthCheckResponse::NOT_SERVING);
  } else {
    response.set_status(HealthCheckResponse::SERVICE_UNKNOWN);
  }
  return response;
}

// Sends the status at once, and again whenever it changes.
class HealthWatch final : public Call {
 public:
  using Call::Call;

 private:
  void Begin() override { transport().Receive(); }

  void OnReceived(bool /*ok*/) override {
    if (over()) return;
    if (const absl::Status parsed = Decode(request_); !parsed.ok()) return Finish(parsed);
    WakeOn({Event::kConfigApplied, Event::kPoolChanged, Event::kWorkersChanged, Event::kClosing});
    Resume();
  }

  void Resume() override {
    if (writing_) return;
    HealthCheckResponse health = HealthOf(request_.service(), api());
    if (std::exchange(sent_, health.status()) != health.status()) {
      writing_ = true;
      Send(health);
    } else if (api().closing) {
      Finish(Exiting());
    }
  }

  void OnSent(bool ok) override {
    writing_ = !ok;
    if (!over()) Resume();
  }

  HealthCheckRequest request_;
  HealthCheckResponse::ServingStatus sent_ = HealthCheckResponse::UNKNOWN;
  bool writing_ = false;
};

absl::Status CheckHealth(UnaryCall& call) {
  ASSIGN_OR_RETURN(const auto request, call.Read<HealthCheckRequest>());
  HealthCheckResponse health = HealthOf(request.service(), call.api());
  if (health.status() == HealthCheckResponse::SERVICE_UNKNOWN) {
    return absl::NotFoundError(absl::StrCat("there is no service ", Quoted(request.service()),
                                            R"(; check "", liveness or )", kApiService));
  }
  return call.Reply(health);
}

}  // namespace

const std::vector<Operation>& HealthOperations() {
  constexpr const char* kHealth = "grpc.health.v1.Health";
  const auto watch = [](const CallContext& call) { return std::make_shared<HealthWatch>(call); };
  static const std::vector<Operation> kOperations = {
      {kHealth, "Check", Access::kAnyone, Unary(CheckHealth)},
      {kHealth, "Watch", Access::kAnyone, watch}};
  return kOperations;
}

}  // namespace threadmill::service
