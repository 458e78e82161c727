#include "threadmill/internal/parallel_loop.h"

#include <algorithm>
#include <exception>
#include <vector>

#include "spin.h"
#include "threadmill/internal/event.h"
#include "uncaught.h"

namespace threadmill::internal {
namespace {

// The last block to end leaves other threads idle, so more blocks even out skewed work better.
// Each costs one atomic operation on a shared line.
constexpr int kDefaultBlocks = 256;
constexpr int kBlocksPerThread = 16;

// The caller joins an executor's threads only if a CPU is left for it. Otherwise it replaces one.
int DefaultThreads(int concurrency) {
  return concurrency < CachedCpus() ? concurrency + 1 : concurrency;
}

}  // namespace

// Shared with the helpers, since one may start after the loop has returned. It then finds no block
// to take, and touches nothing else.
class ParallelLoop::Progress {
 public:
  Progress(const ParallelLoop& loop, absl::FunctionRef<void(const LoopBlock&)> body)
      : loop_(loop), body_(body), blocks_(loop.blocks_), unfinished_(loop.blocks_) {}

  void Work() {
    int taken = 0;
    for (std::int64_t number = 0; (number = next_++) < blocks_; ++taken) {
      if (failed_.load(std::memory_order_relaxed)) continue;
      const std::exception_ptr thrown = Catch([&] { body_(Block(static_cast<int>(number))); });
      if (thrown && !failed_.exchange(true)) thrown_ = thrown;
    }
    if (taken > 0 && unfinished_.fetch_sub(taken) == taken) finished_.Set();
  }

  void Await() {
    finished_.Spin();
    finished_.Wait();
    if (thrown_) std::rethrow_exception(std::exchange(thrown_, nullptr));
  }

 private:
  // Sizes differ by at most one.
  LoopBlock Block(int number) const {
    const std::uint64_t size = loop_.size_ / blocks_;
    const std::uint64_t longer = loop_.size_ % blocks_;
    const auto start = [&](std::uint64_t block) {
      return static_cast<std::int64_t>(loop_.begin_ + block * size + std::min(block, longer));
    };
    return {number, start(number), start(number + 1), &failed_};
  }

  const ParallelLoop& loop_;
  const absl::FunctionRef<void(const LoopBlock&)> body_;
  const int blocks_;
  std::atomic<bool> failed_ = false;
  std::exception_ptr thrown_;
  Event finished_;
  alignas(kNoFalseSharing) std::atomic<std::int64_t> next_ = 0;
  std::atomic<int> unfinished_;
};

ParallelLoop::ParallelLoop(Executor& executor, std::int64_t begin, std::int64_t end,
                           int max_threads, int blocks)
    : sink_(SinkOf(executor)),
      begin_(begin),
      size_(end > begin ? static_cast<std::uint64_t>(end) - begin : 0),
      threads_(max_threads > 0 ? max_threads : DefaultThreads(sink_->Concurrency())),
      blocks_(static_cast<int>(std::min<std::uint64_t>(
          size_, blocks > 0 ? blocks
                            : std::clamp(threads_, kDefaultBlocks / kBlocksPerThread, 1 << 16) *
                                  kBlocksPerThread))) {}

void ParallelLoop::Run(absl::FunctionRef<void(const LoopBlock&)> body) const {
  if (blocks_ == 0) return;
  const auto progress = std::make_shared<Progress>(*this, body);
  std::vector<Ticket> helpers;
  // Those that have started use `body`, so even a failure to add one must wait for them.
  const std::exception_ptr thrown = Catch([&] {
    while (std::ssize(helpers) + 1 < std::min(threads_, blocks_)) {
      Task helper = [progress] { progress->Work(); };
      absl::StatusOr<Ticket> placed = sink_->PlaceIfRoom(helper);
      if (absl::IsUnimplemented(placed.status()))
        placed = sink_->Place(helper, WhenFull::kApplyPolicy);
      if (!placed.ok()) break;
      helpers.push_back(*placed);
    }
  });
  progress->Work();
  for (const Ticket helper : helpers) sink_->Remove(helper);
  progress->Await();
  if (thrown) std::rethrow_exception(thrown);
}

}  // namespace threadmill::internal
