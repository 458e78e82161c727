// Tasks that end with their scope, and coroutines that take turns without holding a thread.
#include <cstddef>
#include <iostream>
#include <string>
#include <vector>

#include "threadmill/channel.h"
#include "threadmill/coroutine.h"
#include "threadmill/executors.h"
#include "threadmill/semaphore.h"
#include "threadmill/task_group.h"

using threadmill::Future;

namespace {

void MeasureWords(threadmill::Executor& pool) {
  const std::vector<std::string> words = {"one", "three", "eleven"};
  std::vector<std::size_t> sizes(words.size());
  threadmill::TaskGroup group(pool, /*limit=*/2);
  for (std::size_t i = 0; i < words.size(); ++i)
    group.Spawn([&, i] { sizes[i] = words[i].size(); });
  if (group.Wait().ok()) std::cout << sizes.back() << '\n';
  // Prints: 6
}

Future<int> CountVisits(threadmill::Executor& pool) {
  int visits = 0;
  threadmill::Semaphore one_at_a_time(1);
  threadmill::TaskGroup group(pool);
  for (int i = 0; i < 100; ++i) {
    group.Spawn([&]() -> Future<void> {
      const auto permit = co_await one_at_a_time.Acquire();
      if (permit.ok()) ++visits;
    });
  }
  co_await threadmill::FailIfError(co_await group.Join());
  co_return visits;
}

Future<void> Produce(threadmill::Channel<int>& numbers) {
  for (int n = 1; n <= 100; ++n) co_await threadmill::FailIfError(co_await numbers.Send(n));
  numbers.Close();
}

Future<int> Sum(threadmill::Channel<int>& numbers) {
  for (int sum = 0;;) {
    const absl::StatusOr<int> next = co_await numbers.Receive();
    if (!next.ok()) co_return sum;  // The channel is closed and empty.
    sum += *next;
  }
}

}  // namespace

int main() {
  const auto pool = threadmill::NewFixedThreadPool(2).value();
  MeasureWords(*pool);
  std::cout << CountVisits(*pool).Get().value() << '\n';
  // Prints: 100

  threadmill::Channel<int> numbers(/*capacity=*/8);
  threadmill::TaskGroup producers(*pool);
  producers.Spawn([&] { return Produce(numbers); });
  std::cout << Sum(numbers).Get().value() << '\n';
  // Prints: 5050
}
