#include <array>

#include "tests/executor/pool_fixture.h"

namespace threadmill::test {
namespace {

using TaskTest = PoolFixture;

// `Padding` decides whether it is held inline.
template <std::size_t Padding>
struct Ending {
  void operator()() const {
    journal->Add("ran");
    if (throws) Throw();
  }
  void OnDone() const { journal->Add("done"); }
  void OnDropped(const absl::Status&) const { journal->Add("dropped"); }

  Journal* journal;
  bool throws = false;
  std::array<char, Padding> padding = {};
};

TEST_F(TaskTest, EndsOnceHoweverOftenItIsMoved) {
  Task small = Ending<1>{&journal_};
  Task large = Ending<100>{&journal_};
  Task moved = std::move(small);
  moved();
  EXPECT_FALSE(moved);
  moved = std::move(large);
  moved = Ending<1>{.journal = &journal_, .throws = true};
  EXPECT_THROW(moved(), std::runtime_error);
  EXPECT_THAT(journal_.events(), ElementsAre("ran", "done", "dropped", "ran", "done"));
}

TEST_F(TaskTest, TargetFindsOnlyTheCallablesOwnType) {
  Task task = Ending<100>{&journal_};
  EXPECT_EQ(task.target<Ending<100>>()->journal, &journal_);
  EXPECT_EQ(task.target<Noted>(), nullptr);
}

TEST_F(TaskTest, AnOveralignedCallableKeepsItsAlignment) {
  struct alignas(32) Aligned {
    std::uintptr_t operator()() const { return reinterpret_cast<std::uintptr_t>(this) % 32; }
  };
  Start({.core_size = 1});
  for (int i = 0; i < 4; ++i) EXPECT_EQ(Must(pool_->Submit(Aligned()).Get()), 0);
}

TEST_F(TaskTest, OnDoneFindsTheTaskCountedAndItsThreadIdle) {
  struct Checking {
    void operator()() const {}
    void OnDone() const { *seen = pool->Stats(); }
    ThreadPoolExecutor* pool;
    PoolStats* seen;
  };
  PoolStats seen;
  Start({.core_size = 1});
  ASSERT_THAT(pool_->Execute(Checking{pool_.get(), &seen}), IsOk());
  Drain();
  EXPECT_EQ(seen.completed_task_count, 1);
  EXPECT_EQ(seen.active_count, 0);
}

TEST_F(TaskTest, CapturesAreDestroyedPromptlyAndOutsideThePoolsLock) {
  const auto capturing = [&](const std::string& name) {
    return [captured = OnDestruction([this, name] {
              stats();  // Would deadlock under the lock.
              journal_.Add(name);
            })] {};
  };
  StartBusy({.core_size = 1, .queue_capacity = 1, .rejection = RejectionPolicy::kDiscardOldest});
  ASSERT_THAT(pool_->Execute(capturing("discarded")), IsOk());
  pool_->Submit(capturing("cancelled")).Cancel();
  ASSERT_THAT(pool_->Execute(capturing("executed")), IsOk());
  gate_.Open();
  ASSERT_TRUE(journal_.AwaitSize(3));
  const Future<void> kept = pool_->Submit(capturing("submitted"));
  kept.Wait();
  EXPECT_THAT(journal_.events(), ElementsAre("discarded", "cancelled", "executed", "submitted"));
}

}  // namespace
}  // namespace threadmill::test
