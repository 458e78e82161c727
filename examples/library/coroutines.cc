// A retry loop as a coroutine, tested without sleeping.
#include <chrono>
#include <iostream>

#include "threadmill/coroutine.h"
#include "threadmill/manual_executor.h"

using std::chrono_literals::operator""s;
using threadmill::Future;

namespace {

template <typename F>
Future<int> Retry(threadmill::TimedExecutor& executor, F attempt) {
  for (auto pause = 1s;; pause *= 2) {
    const absl::StatusOr<int> result = co_await executor.Submit(attempt);
    if (result.ok() || pause > 60s) co_return result;
    co_await threadmill::ResumeAfter(executor, pause);
  }
}

}  // namespace

int main() {
  int calls = 0;
  const auto flaky = [&calls]() -> absl::StatusOr<int> {
    if (++calls < 4) return absl::UnavailableError("busy");
    return calls;
  };

  threadmill::ManualExecutor executor;  // In production, a ScheduledExecutor.
  const Future<int> result = Retry(executor, flaky);
  executor.Advance(6s);
  std::cout << result.IsDone() << ' ';
  executor.Advance(1s);  // 1 + 2 + 4 seconds have passed.
  std::cout << result.Get().value() << '\n';
  // Prints: 0 4
}
