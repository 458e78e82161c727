// The handler of a remote app's function. It runs nothing itself: its attempts go to slots.
#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "service/base/mutex.h"
#include "service/execution/route.h"

namespace threadmill::service {

// The functions that the workers which take tasks have, at the moment. Thread-safe.
class ServedFunctions {
 public:
  using Names = std::set<std::string, std::less<>>;

  // Returns whether that is a change. It calls those that wait, if they need wait no more.
  bool Set(Names names) ABSL_LOCKS_EXCLUDED(mutex_);

  bool Has(const std::string& function) const ABSL_LOCKS_EXCLUDED(mutex_);
  // These two are as in `Handler`.
  bool IsMissing(const std::string& function) const ABSL_LOCKS_EXCLUDED(mutex_);
  void WhenNotMissing(const std::string& function, const std::function<void()>& resume)
      ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  bool Lacks(const std::string& function) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return !names_.empty() && !names_.contains(function);
  }

  mutable Mutex mutex_;
  Names names_ ABSL_GUARDED_BY(mutex_);
  std::map<std::string, std::vector<std::function<void()>>> waiters_ ABSL_GUARDED_BY(mutex_);
};

class RemoteHandler final : public Handler {
 public:
  // A pool of remote workers has no other kind of handler.
  static RemoteHandler& Of(const Route& route) {
    return static_cast<RemoteHandler&>(*route.handler);
  }
  // Whether the route's tasks may wait at a worker for a slot. A probe must start at once.
  // Without `redeliver`, a worker that vanished would fail the tasks that only waited there.
  static bool IsQuick(const Route& route);

  RemoteHandler(std::string name, const RemoteConfig& config,
                std::shared_ptr<ServedFunctions> served)
      : name_(std::move(name)), config_(config), served_(std::move(served)) {}

  AttemptResult Run(const Attempt& /*attempt*/) override {
    return Failed({FailureReason::kInternal, "a remote function was given to a thread"});
  }
  bool fills_threads() const override { return config_.batch_size > 0; }
  bool may_overtake() const override { return true; }
  bool takes_files() const override { return config_.takes_files; }
  Readiness readiness() const override {
    return served_->Has(name_) ? Readiness::kReady : Readiness::kMissing;
  }
  bool is_missing() const override { return served_->IsMissing(name_); }
  void WhenNotMissing(const std::function<void()>& resume) override {
    served_->WhenNotMissing(name_, resume);
  }

  const RemoteConfig& config() const { return config_; }
  // For one thread at a time.
  void CountRunTime(Duration run_time);
  Duration usual_run_time() const { return std::chrono::nanoseconds(usual_nanoseconds_); }

 private:
  const std::string name_;
  const RemoteConfig config_;
  const std::shared_ptr<ServedFunctions> served_;
  std::atomic<std::int64_t> usual_nanoseconds_ = 0;  // A moving average; 0 until an attempt ends.
};

}  // namespace threadmill::service
