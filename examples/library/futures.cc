// Results, exceptions, cancellation and batches.
#include <functional>
#include <iostream>
#include <stdexcept>
#include <stop_token>
#include <thread>
#include <vector>

#include "threadmill/executors.h"
#include "threadmill/invoke.h"

int main() {
  const auto pool = threadmill::NewFixedThreadPool(2).value();

  const threadmill::Future<int> answer = pool->Submit([] { return 42; });
  answer.Wait();
  answer.OnComplete([](const auto& done) { std::cout << *done.Get() << '\n'; });
  // Prints: 42

  try {
    pool->Submit([] { throw std::runtime_error("boom"); }).Get().IgnoreError();
  } catch (const std::runtime_error& error) {
    std::cout << error.what() << '\n';
  }
  // Prints: boom

  const threadmill::Future<void> endless = pool->Submit([](const std::stop_token& stop) {
    while (!stop.stop_requested()) std::this_thread::yield();
  });
  endless.Cancel();
  std::cout << endless.Get() << '\n';
  // Prints: CANCELLED: the task was cancelled

  const auto parts = threadmill::InvokeAll<int>(*pool, {[] { return 1; }, [] { return 2; }});
  std::cout << *parts[0].Get() + *parts[1].Get() << '\n';
  // Prints: 3

  const std::vector<std::function<absl::StatusOr<int>()>> mirrors = {
      [] { return absl::NotFoundError("not here"); }, [] { return 7; }};
  std::cout << threadmill::InvokeAny(*pool, mirrors).value() << '\n';
  // Prints: 7
}
