// What the executor's tests share.
#pragma once

#include <atomic>
#include <chrono>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "absl/status/status.h"
#include "tests/support/status.h"
#include "tests/support/waiting.h"
#include "threadmill/thread_pool_executor.h"

namespace threadmill::test {

using std::chrono_literals::operator""h;
using std::chrono_literals::operator""ms;
using std::chrono_literals::operator""ns;
using std::chrono_literals::operator""s;
using testing::ElementsAre;
using testing::IsEmpty;
using testing::UnorderedElementsAre;
using Code = absl::StatusCode;

inline auto IsFull() { return FailsWith(Code::kResourceExhausted, "is full"); }
inline auto IsShutDown() { return FailsWith(Code::kUnavailable, "is shut down"); }
inline auto IsCancelled() { return FailsWith(Code::kCancelled, ""); }

inline void DoNothing() {}
[[noreturn]] inline void Throw() { throw std::runtime_error("boom"); }

inline std::string What(const std::exception_ptr& thrown) {
  try {
    if (thrown) std::rethrow_exception(thrown);
  } catch (const std::exception& error) {
    return error.what();
  }
  return "nothing";
}

// Calls `action` when the last copy is destroyed.
inline std::shared_ptr<void> OnDestruction(std::function<void()> action) {
  return {nullptr, [action = std::move(action)](void*) { action(); }};
}

// A thread factory that works while `allowance` lasts.
inline ThreadFactory Rationed(std::atomic<int>& allowance) {
  return [&allowance](std::string name, std::function<void()> body) -> absl::StatusOr<Thread> {
    if (allowance.fetch_sub(1) <= 0) return absl::InternalError("out of threads");
    return Thread::Start(std::move(name), std::move(body));
  };
}

// Events from any thread, in the order in which they happened.
class Journal {
 public:
  void Add(std::string event) {
    const std::lock_guard lock(mutex_);
    events_.push_back(std::move(event));
  }

  std::vector<std::string> events() const {
    const std::lock_guard lock(mutex_);
    return events_;
  }

  [[nodiscard]] bool AwaitSize(int size) const {
    return Eventually([&] { return std::ssize(events()) >= size; });
  }

 private:
  mutable std::mutex mutex_;
  std::vector<std::string> events_;
};

// Writes its name when it runs, or "name:CODE" when it is dropped.
struct Noted {
  void operator()() const { journal->Add(name); }
  void OnDropped(const absl::Status& reason) const {
    journal->Add(name + ":" + absl::StatusCodeToString(reason.code()));
  }

  Journal* journal;
  std::string name;
};

// A pool, a gate that holds its threads, and a journal of what its tasks did.
class PoolFixture : public testing::Test {
 protected:
  void TearDown() override {
    gate_.Open();
    pool_.reset();
  }

  void Start(PoolOptions options) { pool_ = Must(ThreadPoolExecutor::Create(std::move(options))); }

  // Starts a pool and holds each of its core threads at the gate.
  void StartBusy(const PoolOptions& options) {
    Start(options);
    Occupy(stats().settings.core_size);
  }

  // Returns once `count` more tasks are running and held at the gate.
  void Occupy(int count) {
    for (int i = 0; i < count; ++i) ASSERT_THAT(pool_->Execute(Held()), IsOk());
    ASSERT_TRUE(gate_.AwaitArrivals(occupied_ += count));
  }

  // Executes a `Note` for each name.
  void Accept(const std::vector<std::string>& names) {
    for (const std::string& name : names) ASSERT_THAT(pool_->Execute(Note(name)), IsOk());
  }

  // Lets everything finish, and returns the journal.
  std::vector<std::string> Drain() {
    gate_.Open();
    pool_->Shutdown();
    EXPECT_TRUE(pool_->AwaitTermination(kPatience));
    return journal_.events();
  }

  // Waits for a counter to reach a value.
  template <typename T>
  [[nodiscard]] bool Reaches(T PoolStats::* field, std::type_identity_t<T> value) const {
    return Eventually([&] { return stats().*field == value; });
  }

  std::function<void()> Held() {
    return [this] { gate_.Pass(); };
  }
  Noted Note(std::string name) { return {&journal_, std::move(name)}; }
  PoolStats stats() const { return pool_->Stats(); }

  Gate gate_;
  Journal journal_;
  std::atomic<int> thread_allowance_ = 0;
  std::unique_ptr<ThreadPoolExecutor> pool_;

 private:
  int occupied_ = 0;
};

}  // namespace threadmill::test
