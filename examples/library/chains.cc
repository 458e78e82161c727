// Stages, joins, time limits and promises.
#include <chrono>
#include <iostream>
#include <string>
#include <vector>

#include "threadmill/executors.h"
#include "threadmill/promise.h"
#include "threadmill/timeout.h"
#include "threadmill/when_all.h"
#include "threadmill/when_any.h"

using std::chrono_literals::operator""ms;
using threadmill::Future;

int main() {
  const auto pool = threadmill::NewFixedThreadPool(2).value();

  const Future<std::string> greeting =
      pool->Submit([]() -> absl::StatusOr<std::string> { return absl::NotFoundError("no name"); })
          .Recover([](const absl::Status&) { return "world"; })
          .Then(*pool, [](const std::string& name) { return "hello, " + name; });
  std::cout << greeting.Get().value() << '\n';
  // Prints: hello, world

  std::vector<Future<int>> squares;
  squares.reserve(3);
  for (const int n : {1, 2, 3}) squares.push_back(pool->Submit([n] { return n * n; }));
  std::cout << threadmill::WhenAll(squares).Get()->back() << '\n';
  // Prints: 9

  const threadmill::Promise<int> silent;  // Stands for a server that never answers.
  std::cout << threadmill::WhenAny(silent.future(), squares[0]).Get()->index << '\n';
  // Prints: 1
  std::cout << threadmill::WithTimeout(silent.future(), 10ms).Get().status().code() << '\n';
  // Prints: DEADLINE_EXCEEDED
}
