#include "service/remote/remote_handler.h"

#include <algorithm>
#include <iterator>
#include <utility>

namespace threadmill::service {
namespace {

// Beside a longer attempt, a round trip costs too little to be worth hiding.
constexpr std::chrono::milliseconds kLongestQuickAttempt(25);

}  // namespace

bool ServedFunctions::Set(Names names) {
  std::vector<std::function<void()>> resumed;
  {
    const Lock lock(mutex_);
    if (names == names_) return false;
    names_ = std::move(names);
    std::erase_if(waiters_, [&](auto& entry) ABSL_NO_THREAD_SAFETY_ANALYSIS {
      if (Lacks(entry.first)) return false;
      std::ranges::move(entry.second, std::back_inserter(resumed));
      return true;
    });
  }
  for (const std::function<void()>& resume : resumed) resume();
  return true;
}

bool ServedFunctions::Has(const std::string& function) const {
  const Lock lock(mutex_);
  return names_.contains(function);
}

bool ServedFunctions::IsMissing(const std::string& function) const {
  const Lock lock(mutex_);
  return Lacks(function);
}

void ServedFunctions::WhenNotMissing(const std::string& function,
                                     const std::function<void()>& resume) {
  if (const Lock lock(mutex_); Lacks(function)) return waiters_[function].push_back(resume);
  resume();
}

bool RemoteHandler::IsQuick(const Route& route) {
  const RemoteHandler& handler = Of(route);
  const Duration usual = handler.usual_run_time();
  return usual > Duration() && usual < kLongestQuickAttempt && handler.config_.batch_size == 0 &&
         route.config.redeliver && !route.gate->is_breaker_open();
}

void RemoteHandler::CountRunTime(Duration run_time) {
  const std::int64_t latest = std::max<std::int64_t>(std::chrono::nanoseconds(run_time).count(), 1);
  const std::int64_t usual = usual_nanoseconds_;
  usual_nanoseconds_ = usual == 0 ? latest : usual + ((latest - usual) / 8);
}

}  // namespace threadmill::service
