#include "service/rpc/health.h"

#include <optional>
#include <string>

#include "grpc/health/v1/health.pb.h"
#include "service/base/status.h"
#include "service/base/text.h"

namespace threadmill::service {
namespace {

using grpc::health::v1::HealthCheckRequest;
using grpc::health::v1::HealthCheckResponse;

HealthCheckResponse HealthOf(const std::string& service, Backend& backend) {
  HealthCheckResponse response;
  if (service == "liveness") {
    response.set_status(HealthCheckResponse::SERVING);
  } else if (service.empty() || service == kApiService) {
    response.set_status(backend.tasks.control().IsReady() ? HealthCheckResponse::SERVING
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
  void Begin() override {
    stream().Read(&bytes_, Then([this](bool) {
      if (over()) return;
      if (const absl::Status parsed = Parse(bytes_, request_); !parsed.ok()) return Finish(parsed);
      subscription_.emplace(backend().tasks.control().news(), Waker());
      Resume();
    }));
  }

  void Resume() override {
    if (writing_) return;
    const HealthCheckResponse health = HealthOf(request_.service(), backend());
    if (std::exchange(sent_, health.status()) != health.status()) {
      writing_ = true;
      stream().Write(Serialize(health), Then([this](bool ok) {
                       writing_ = !ok;
                       if (!over()) Resume();
                     }));
    } else if (backend().closing) {
      Finish(Exiting());
    }
  }

  void OnGone() override {}

  grpc::ByteBuffer bytes_;
  HealthCheckRequest request_;
  std::optional<News::Subscription> subscription_;
  HealthCheckResponse::ServingStatus sent_ = HealthCheckResponse::UNKNOWN;
  bool writing_ = false;
};

}  // namespace

absl::Status CheckHealth(UnaryCall& call) {
  ASSIGN_OR_RETURN(const auto request, call.Read<HealthCheckRequest>());
  const HealthCheckResponse health = HealthOf(request.service(), call.backend());
  if (health.status() == HealthCheckResponse::SERVICE_UNKNOWN) {
    return absl::NotFoundError(absl::StrCat("there is no service ", Quoted(request.service()),
                                            R"(; check "", liveness or )", kApiService));
  }
  call.Reply(health);
  return absl::OkStatus();
}

std::shared_ptr<Call> MakeHealthWatch(Backend& backend, Loop& loop) {
  return std::make_shared<HealthWatch>(backend, loop);
}

}  // namespace threadmill::service
