// When a `WorkerPool` replaces a worker that has served many tasks, has grown, or asks for that.
#include <algorithm>
#include <chrono>

#include "service/base/log.h"
#include "service/handlers/worker/worker_pool.h"

namespace threadmill::service {
namespace {

// Waiting this long for a successor is worth keeping `max_tasks` exact.
constexpr std::chrono::milliseconds kQuickLoad(100);
// For a worker that is never between tasks.
constexpr std::chrono::milliseconds kMeasureInterval(50);

// A limit of 1 is there to keep tasks apart, so it always holds.
std::int64_t ExactTaskLimit(const WorkerVersion& version, std::int64_t served) {
  const std::int64_t limit = version.config.max_tasks;
  if (limit == 0 || (limit > 1 && version.load_time >= kQuickLoad)) return 0;
  return std::max(limit, served + 1);  // It may have passed the limit while loads were slow.
}

}  // namespace

WorkerPool::Loan::Loan(WorkerPool& pool, Slot& slot)
    : pool_(pool),
      slot_(slot),
      version_(slot.version),
      served_(slot.served),
      task_limit_(ExactTaskLimit(*version_, served_)),
      has_baseline_(slot.has_succeeded) {}

std::optional<MemoryUse> WorkerPool::Loan::Measure() {
  const WorkerConfig& config = version_->config;
  const bool may_be_at_limit =
      config.program.memory_limit > 0 && (report_.has_failed || !has_baseline_);
  if (config.max_memory == 0 && !may_be_at_limit) return std::nullopt;
  has_baseline_ |= report_.has_succeeded;
  return MemoryUse::Of(worker().pid());
}

bool WorkerPool::Loan::Review() {
  std::optional<MemoryUse> memory;
  if (const Deadline now = Clock::now(); now >= next_measure_) {
    memory = Measure();
    next_measure_ = After(kMeasureInterval, now);
  }
  const Lock lock(pool_.mutex_);
  pool_.Assess(*this, memory);
  return !slot_.retiring;
}

// A worker that fails a task after using over half of what `memory_limit` left it has probably met
// that limit. Like one that asks to retire with an error, it would fail the next task too, so it
// does not serve until its successor is ready.
void WorkerPool::Assess(Loan& loan, std::optional<MemoryUse> memory) {
  Slot& slot = loan.slot_;
  const Loan::Report& report = loan.report_;
  const WorkerConfig& config = loan.version_->config;
  slot.served = loan.served_ + report.served;
  if (memory && report.has_succeeded && !std::exchange(slot.has_succeeded, true)) {
    slot.baseline_data = memory->largest_data;
  }
  const std::int64_t limit = config.program.memory_limit;
  const bool is_at_limit = memory && report.has_failed && limit > 0 &&
                           memory->largest_data > (slot.baseline_data + limit) / 2;
  const char* cause = nullptr;
  if (memory && config.max_memory > 0 && memory->resident > config.max_memory) cause = "max_memory";
  if (is_at_limit) cause = "memory_limit";
  if (report.asks_to_retire) cause = "it asked";
  const bool is_used_up = config.max_tasks > 0 && slot.served >= config.max_tasks;
  if (slot.retiring || (cause == nullptr && !is_used_up)) return;

  slot.retiring = is_at_limit || (report.asks_to_retire && report.has_failed) ||
                  (is_used_up && loan.task_limit_ > 0);
  if (std::exchange(slot.wants_recycling, true)) return;
  if (cause != nullptr) {
    Log(Level::kInfo, "recycling a worker",
        {{"handler", loan.version_->context.name}, {"pid", slot.pid}, {"cause", cause}});
  }
  Plan();
}

}  // namespace threadmill::service
