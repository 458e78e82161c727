#include "threadmill/executor.h"

#include <atomic>

#include "spin.h"
#include "uncaught.h"

namespace threadmill {
namespace internal {
namespace {

// For an executor that the library did not write.
class ExecuteSink final : public TaskSink {
 public:
  explicit ExecuteSink(Executor& executor) : executor_(executor) {}

  absl::StatusOr<Ticket> Place(Task& task, WhenFull /*when_full*/) override {
    NoteSlowCode(/*for_callback=*/true);
    if (absl::Status refusal = executor_.Execute(std::move(task)); !refusal.ok()) return refusal;
    return Ticket();
  }

  Task Remove(Ticket /*ticket*/) override { return {}; }
  int Concurrency() const override { return CachedCpus(); }

 private:
  Executor& executor_;
};

}  // namespace

void TaskSink::ReportUnread(const std::exception_ptr& thrown) { ReportUncaught(thrown); }

std::shared_ptr<TaskSink> SinkOf(Executor& executor) { return executor.GetTaskSink(); }

std::uint64_t NewTicketLine() {
  static std::atomic<std::uint64_t> lines = 0;
  return ++lines;
}

}  // namespace internal

std::shared_ptr<internal::TaskSink> Executor::GetTaskSink() {
  return std::make_shared<internal::ExecuteSink>(*this);
}

}  // namespace threadmill
