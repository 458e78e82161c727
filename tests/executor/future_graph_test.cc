// Random graphs of futures, raced with cancels, promises and shutdowns.
#include <algorithm>
#include <array>
#include <atomic>
#include <deque>
#include <memory>
#include <mutex>
#include <numeric>
#include <optional>
#include <thread>
#include <vector>

#include "tests/executor/dice.h"
#include "tests/executor/pool_fixture.h"
#include "threadmill/coroutine.h"
#include "threadmill/promise.h"
#include "threadmill/scheduled_executor.h"
#include "threadmill/serial_executor.h"
#include "threadmill/timeout.h"
#include "threadmill/when_all.h"
#include "threadmill/when_any.h"

namespace threadmill::test {
namespace {

// Whatever happens, every future completes, every callable and frame is destroyed and runs at most
// once, and a future that succeeds has the value that its inputs imply. With an even seed nothing
// goes wrong, so every future must also succeed.
class FutureGraphTest : public testing::TestWithParam<int> {
 protected:
  static constexpr int kNodes = 300;
  static constexpr int kRecovered = -1;
  static constexpr int kModulus = 1009;

  struct Node {
    Future<int> future;
    std::vector<const Node*> inputs;
    // Whether a value is right, given that the future succeeded.
    std::function<bool(int)> is_right;
    std::atomic<int> runs = 0;
    std::atomic<int> callbacks = 0;
  };

  static std::optional<int> ValueOf(const Node& node) {
    try {
      const absl::StatusOr<int> value = node.future.Get();
      return value.ok() ? std::optional(*value) : std::nullopt;
    } catch (const std::runtime_error&) {
      return std::nullopt;
    }
  }

  void SetUp() override {
    constexpr std::array kPolicies = {RejectionPolicy::kAbort, RejectionPolicy::kCallerRuns,
                                      RejectionPolicy::kDiscard, RejectionPolicy::kDiscardOldest,
                                      RejectionPolicy::kBlock};
    for (auto& pool : pools_) {
      pool = Must(ScheduledExecutor::Create(
          {.pool = {
               .core_size = 1 + plan_.Below(3),
               .queue_capacity = calm_ ? kUnbounded : plan_.Below(40),
               .rejection = kPolicies[plan_.Below(kPolicies.size())],
               .hooks = {.on_uncaught_exception = [](const std::exception_ptr& /*unread*/) {}}}}));
    }
    serial_.emplace(*pools_[0]);
  }

  Executor& AnyExecutor() {
    if (plan_.OneIn(4)) return *serial_;
    return *pools_[plan_.Below(2)];
  }

  // Holds `alive_`, and adds one.
  auto Step(Node& node) {
    return [this, &node, alive = alive_](int value) {
      ++node.runs;
      if (chance_.OneIn(4)) std::this_thread::yield();
      if (!calm_) chance_.SometimesThrow();
      return value + 1;
    };
  }

  template <typename F>
  static Future<int> Coroutine(Future<int> input, Executor& executor, TimedExecutor& timers,
                               F step) {
    co_await ResumeOn(executor);
    const absl::StatusOr<int> value = co_await input;
    if (!value.ok()) co_return absl::InternalError("");
    co_await ResumeAfter(timers, 0s);
    co_return step(*value);
  }

  void MakeSource(Node& node) {
    node.is_right = [](int value) { return value == 1; };
    if (plan_.OneIn(2)) {
      node.future = AnyExecutor().Submit([step = Step(node)] { return step(0); });
      return;
    }
    Promise<int> promise;
    node.future = promise.future();
    const std::lock_guard lock(mutex_);
    promises_.push_back(std::move(promise));
  }

  void MakeStage(Node& node, const Node& input) {
    node.is_right = [&input](int value) { return ValueOf(input) == value - 1; };
    const Future<int>& from = input.future;
    switch (plan_.Below(7)) {
      case 0:
        node.future = from.Then(Step(node));
        break;
      case 1:
        node.future = from.Then(AnyExecutor(), Step(node));
        break;
      case 2:
        node.future = from.Then([&executor = AnyExecutor(), step = Step(node)](int value) {
          return executor.Submit([step, value] { return step(value); });
        });
        break;
      case 3:
        node.future = Coroutine(from, AnyExecutor(), *pools_[1], Step(node));
        break;
      case 4:
        node.future =
            WithTimeout(from, calm_ ? 1h : plan_.Below(2) * 1ms, *pools_[1]).Then(Step(node));
        break;
      case 5:
        node.future = AnyExecutor().Submit([from, step = Step(node)]() -> Future<int> {
          const absl::StatusOr<int> value = co_await from;
          if (!value.ok()) co_return absl::InternalError("");
          co_return step(*value);
        });
        break;
      default:
        node.future = from.Recover(AnyExecutor(), [](const absl::Status&) { return kRecovered; })
                          .Catch([](const std::exception&) { return kRecovered; });
        node.is_right = [&input](int value) {
          return value == ValueOf(input).value_or(kRecovered);
        };
    }
  }

  void MakeJoin(Node& node) {
    std::vector<Future<int>> futures;
    futures.reserve(node.inputs.size());
    for (const Node* input : node.inputs) futures.push_back(input->future);
    if (plan_.OneIn(2)) {
      node.future = WhenAll(futures).Then([](const std::vector<int>& values) {
        return std::accumulate(values.begin(), values.end(), 0) % kModulus;
      });
      node.is_right = [&node](int value) {
        int sum = 0;
        for (const Node* input : node.inputs) sum += ValueOf(*input).value();
        return value == sum % kModulus;
      };
    } else {
      node.future = WhenAny(futures).Then([](const FirstDone<int>& first) { return first.future; });
      node.is_right = [&node](int value) {
        return std::ranges::any_of(node.inputs,
                                   [&](const Node* input) { return ValueOf(*input) == value; });
      };
    }
  }

  void Build() {
    for (int index = 0; index < kNodes; ++index) {
      Node& node = nodes_[index];
      const int inputs = index == 0 || plan_.OneIn(5) ? 0 : plan_.OneIn(4) ? 2 + plan_.Below(3) : 1;
      for (int i = 0; i < inputs; ++i)
        node.inputs.push_back(&nodes_[index - 1 - plan_.Below(std::min(index, 8))]);
      if (inputs == 0) MakeSource(node);
      if (inputs == 1) MakeStage(node, *node.inputs.front());
      if (inputs > 1) MakeJoin(node);
      node.future.OnComplete([&node, alive = alive_](const auto&) { ++node.callbacks; });
      built_ = index + 1;
      if (plan_.OneIn(8)) std::this_thread::yield();
    }
  }

  // Returns false if there was none. One that is not set is destroyed.
  bool SettleAPromise() {
    std::unique_lock lock(mutex_);
    if (promises_.empty()) return false;
    const Promise<int> promise = std::move(promises_.front());
    promises_.pop_front();
    lock.unlock();
    if (calm_ || !chance_.OneIn(20)) promise.SetValue(1);
    return true;
  }

  void Disturb() {
    const int built = built_;
    if (built == 0) return;
    const Future<int>& recent = nodes_[built - 1 - chance_.Below(std::min(built, 10))].future;
    if (!calm_ && chance_.OneIn(4)) recent.Cancel();
    if (chance_.OneIn(4)) recent.WaitFor(chance_.Below(30'000) * 1ns);
    if (!calm_ && built > kNodes / 2 && chance_.OneIn(100)) {
      ScheduledExecutor& pool = *pools_[chance_.Below(2)];
      chance_.OneIn(2) ? pool.Shutdown() : static_cast<void>(pool.ShutdownNow());
    }
  }

  const bool calm_ = GetParam() % 2 == 0;
  Dice plan_{static_cast<std::uint64_t>(GetParam())};  // Drawn by one thread, so a graph repeats.
  Dice chance_{static_cast<std::uint64_t>(GetParam()) + 1000};
  const std::shared_ptr<int> alive_ = std::make_shared<int>();
  std::array<Node, kNodes> nodes_;
  std::atomic<int> built_ = 0;
  std::mutex mutex_;
  std::deque<Promise<int>> promises_;
  std::array<std::unique_ptr<ScheduledExecutor>, 2> pools_;
  std::optional<SerialExecutor> serial_;
};

TEST_P(FutureGraphTest, EveryFutureEndsOnceAndRightly) {
  {
    const auto meddle = [this] {
      while (built_ < kNodes) {
        if (chance_.OneIn(4)) SettleAPromise();
        Disturb();
        std::this_thread::yield();
      }
      while (SettleAPromise()) Disturb();
    };
    const std::jthread first(meddle);
    const std::jthread second(meddle);
    Build();
  }
  for (const Node& node : nodes_) ASSERT_TRUE(node.future.WaitFor(kPatience));
  ASSERT_TRUE(Eventually([this] { return alive_.use_count() == 1; }));
  for (const auto& pool : pools_) pool->Shutdown();
  for (const auto& pool : pools_) ASSERT_TRUE(pool->AwaitTermination(kPatience));

  for (const Node& node : nodes_) {
    SCOPED_TRACE(&node - nodes_.data());
    const std::optional<int> value = ValueOf(node);
    EXPECT_TRUE(value ? node.is_right(*value) : !calm_);
    EXPECT_LE(node.runs, 1);
    EXPECT_EQ(node.callbacks, 1);
  }
}

INSTANTIATE_TEST_SUITE_P(Seeds, FutureGraphTest, testing::Range(0, 24));

}  // namespace
}  // namespace threadmill::test
