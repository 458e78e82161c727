// How a range of indices is shared among threads.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

#include "absl/functional/function_ref.h"
#include "threadmill/executor.h"

namespace threadmill::internal {

// Neighbouring indices that one thread takes together. There is at least one.
struct LoopBlock {
  // A look at `failed` after every index would keep a simple body from being vectorised.
  static constexpr std::int64_t kRunLength = 256;

  template <typename F>
  void ForEach(F&& body) const {
    const std::int64_t last = end;
    std::int64_t index = begin;
    for (; last - index >= kRunLength; index += kRunLength) {
      for (std::int64_t offset = 0; offset < kRunLength; ++offset) body(index + offset);
      if (failed->load(std::memory_order_relaxed)) return;
    }
    for (; index < last && !failed->load(std::memory_order_relaxed); ++index)
      body(std::int64_t{index});
  }

  LoopBlock WithoutFirst() const { return {number, begin + 1, end, failed}; }

  int number;
  std::int64_t begin;
  std::int64_t end;
  const std::atomic<bool>* failed;
};

class ParallelLoop {
 public:
  // `max_threads` and `blocks` are those of `ParallelOptions`.
  ParallelLoop(Executor& executor, std::int64_t begin, std::int64_t end, int max_threads,
               int blocks);

  // Calls `body` once for each block, unless it throws.
  void Run(absl::FunctionRef<void(const LoopBlock&)> body) const;

  int blocks() const { return blocks_; }

 private:
  class Progress;

  const std::shared_ptr<TaskSink> sink_;
  const std::int64_t begin_;
  const std::uint64_t size_;
  const int threads_;
  const int blocks_;
};

}  // namespace threadmill::internal
