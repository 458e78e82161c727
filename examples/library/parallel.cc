// Parallel loops, and tasks that take turns.
#include <cstdint>
#include <functional>
#include <iostream>
#include <vector>

#include "threadmill/executors.h"
#include "threadmill/parallel_for.h"
#include "threadmill/serial_executor.h"

int main() {
  const auto pool = threadmill::NewFixedThreadPool(2).value();

  std::vector<std::int64_t> odd(1000);
  threadmill::ParallelFor(*pool, 0, std::ssize(odd), [&](std::int64_t i) { odd[i] = 2 * i + 1; });
  const auto at = [&](std::int64_t i) { return odd[i]; };
  std::cout << threadmill::ParallelReduce(*pool, 0, 1000, std::int64_t{0}, at, std::plus()) << '\n';
  // Prints: 1000000

  int balance = 0;  // Needs no lock.
  threadmill::SerialExecutor account(*pool);
  for (int i = 0; i < 100; ++i) account.Submit([&] { ++balance; }).Detach();
  std::cout << account.Submit([&] { return balance; }).Get().value() << '\n';
  // Prints: 100
}
