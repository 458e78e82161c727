#include "service/rpc/health.h"

#include <optional>
#include <string>

#include <grpcpp/support/async_stream.h>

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
  } else if (service.empty() || service == Api::service_full_name()) {
    response.set_status(backend.tasks.control().IsReady() ? HealthCheckResponse::SERVING
                                                          : HealthCheckResponse::NOT_SERVING);
  } else {
    response.set_status(HealthCheckResponse::SERVICE_UNKNOWN);
  }
  return response;
}

absl::Status Exiting() { return Refuse(Reason::kPoolShutDown, "the server is exiting"); }

// Sends the status at once, and again whenever it changes.
class HealthWatch final : public Call {
 public:
  using Call::Call;

 private:
  void Await(void* tag) override {
    backend().health.RequestWatch(&context(), &bytes_, &writer_, loop().queue(), loop().queue(),
                                  tag);
  }

  void Begin() override {
    if (const absl::Status parsed = Parse(bytes_, request_); !parsed.ok()) return Finish(parsed);
    // With no status first, or the client would come straight back.
    if (backend().closing) return Finish(Exiting());
    subscription_.emplace(backend().tasks.control().news(), Waker());
    Resume();
  }

  void Resume() override {
    if (writing_) return;
    const HealthCheckResponse health = HealthOf(request_.service(), backend());
    if (std::exchange(sent_, health.status()) != health.status()) {
      writing_ = true;
      writer_.Write(Serialize(health), Then([this](bool ok) {
                      writing_ = !ok;
                      if (!over()) Resume();
                    }));
    } else if (backend().closing) {
      Finish(Exiting());
    }
  }

  void OnGone() override {}

  void Finish(const absl::Status& status) override {
    writer_.Finish(Conclude(status), Then([](bool) {}));
  }

  grpc::ByteBuffer bytes_;
  HealthCheckRequest request_;
  grpc::ServerAsyncWriter<grpc::ByteBuffer> writer_{&context()};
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
                                            R"(; check "", liveness or )",
                                            Api::service_full_name()));
  }
  call.Reply(health);
  return absl::OkStatus();
}

std::shared_ptr<Call> MakeHealthWatch(Backend& backend, Loop& loop) {
  return std::make_shared<HealthWatch>(backend, loop);
}

}  // namespace threadmill::service
