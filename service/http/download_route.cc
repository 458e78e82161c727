// A task's output as an attachment. A browser streams the answer to a form straight to disk, but a
// form can set no header. So the token comes in the body, as in RFC 6750, section 2.2.
#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "service/http/result_responder.h"
#include "service/http/router.h"

namespace threadmill::service {
namespace {

constexpr std::size_t kLargestForm = 16384;

bool IsPlainFileName(const std::string& name) {
  const auto is_plain = [](char letter) {
    return absl::ascii_isalnum(letter) || letter == '.' || letter == '-' || letter == '_';
  };
  return !name.empty() && name.size() <= 255 && std::ranges::all_of(name, is_plain);
}

// It reads the form, and then leaves the rest to a `ResultResponder`.
class DownloadResponder final : public Responder {
 public:
  DownloadResponder(Exchange& exchange, std::string id) : exchange_(exchange), id_(std::move(id)) {}

  void Start() override { exchange_.ReadBody(); }
  void OnBody(std::string piece) override {
    form_ += piece;
    if (form_.size() > kLargestForm)
      return RespondWith(exchange_, Invalid("the form is past ", kLargestForm, " bytes"));
    if (!piece.empty()) return exchange_.ReadBody();
    if (const absl::Status begun = BeginOutput(); !begun.ok()) RespondWith(exchange_, begun);
  }
  void OnSent() override {
    if (output_) output_->OnSent();
  }
  void OnGone() override {
    if (output_) output_->OnGone();
  }

 private:
  absl::Status BeginOutput() {
    absl::StatusOr<StringMap> fields = ReadQuery(form_);
    // The error could quote the token.
    if (!fields.ok()) return Invalid("the body is not a URL-encoded form that has each field once");
    const std::string& name = (*fields)["filename"];
    if (!IsPlainFileName(name))
      return Invalid(
          "filename must be 1 to 255 ASCII letters, digits, dots, dashes or underscores");
    v1::WatchTaskRequest request;
    request.set_id(id_);
    output_ = std::make_shared<ResultResponder>(exchange_, Delivery::kResult, std::move(request));
    output_->SaveAs(name);
    const std::string& token = (*fields)["access_token"];
    authorization_ =
        token.empty() ? exchange_.request().Header("authorization") : "Bearer " + token;
    output_->StartAs(authorization_);
    return absl::OkStatus();
  }

  Exchange& exchange_;
  const std::string id_;
  std::string form_;
  std::string authorization_;
  std::shared_ptr<ResultResponder> output_;
};

}  // namespace

MaybeResponder ServeDownload(Exchange& exchange, const std::string& id) {
  return std::make_shared<DownloadResponder>(exchange, id);
}

}  // namespace threadmill::service
