#include "service/handlers/builtin.h"

#include <condition_variable>
#include <mutex>

#include "service/base/status.h"
#include "service/base/units.h"

namespace threadmill::service {
namespace {

class Echo final : public Handler {
 public:
  AttemptResult Run(const Attempt& attempt) override {
    attempt.start_clock();
    if (std::ssize(attempt.payload) > attempt.output_limit)
      return OutputTooLarge(attempt.output_limit);
    return {.output = std::string(attempt.payload)};
  }
};

class Sleep final : public Handler {
 public:
  absl::Status Check(std::string_view payload, const StringMap& /*params*/) const override {
    const absl::Status parsed = ParseDuration(std::string(payload)).status();
    return parsed.ok() ? parsed : Invalid("payload ", parsed.message());
  }

  AttemptResult Run(const Attempt& attempt) override {
    attempt.start_clock();
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any().wait_until(lock, attempt.stop,
                                             After(*ParseDuration(std::string(attempt.payload))),
                                             [] { return false; });
    return {};
  }
};

}  // namespace

std::unique_ptr<Handler> MakeBuiltinHandler(Builtin builtin) {
  if (builtin == Builtin::kSleep) return std::make_unique<Sleep>();
  return std::make_unique<Echo>();
}

}  // namespace threadmill::service
