#include "service/base/units.h"
#include "service/handlers/kinds.h"
#include "service/model/refusal.h"

namespace threadmill::service {
namespace {

class Echo final : public Handler {
 public:
  AttemptResult Run(const Attempt& attempt) override {
    attempt.on_start();
    return {.output = std::string(attempt.payload)};
  }
};

class Sleep final : public Handler {
 public:
  absl::Status Check(std::string_view payload, const StringMap& /*params*/) const override {
    const absl::Status parsed = ParseDuration(std::string(payload)).status();
    return parsed.ok() ? parsed : InvalidPayload(parsed.message());
  }

  AttemptResult Run(const Attempt& attempt) override {
    attempt.on_start();
    attempt.clock.Sleep(*ParseDuration(std::string(attempt.payload)), attempt.stop);
    return {};
  }
};

}  // namespace

std::unique_ptr<Handler> MakeBuiltinHandler(Builtin builtin) {
  if (builtin == Builtin::kSleep) return std::make_unique<Sleep>();
  return std::make_unique<Echo>();
}

}  // namespace threadmill::service
