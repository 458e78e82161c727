#include "threadmill/internal/failure.h"

#include <utility>

#include "threadmill/internal/task_sink.h"
#include "uncaught.h"

namespace threadmill::internal {
namespace {

struct ThrownFailure : Failure {
  ~ThrownFailure() {
    if (is_read.load(std::memory_order_relaxed)) return;
    NoteSlowCode(/*for_callback=*/true);
    const std::shared_ptr<TaskSink> executor = thrown_in.lock();
    executor ? executor->ReportUnread(thrown) : ReportUncaught(thrown);
  }

  std::weak_ptr<TaskSink> thrown_in;
};

FailurePtr FromStatus(const absl::Status& status, bool returned) {
  if (status.ok()) return nullptr;
  auto failure = std::make_shared<Failure>();
  failure->status = status;
  failure->returned = returned;
  return failure;
}

}  // namespace

FailurePtr Returned(const absl::Status& status) { return FromStatus(status, /*returned=*/true); }

FailurePtr Dropped(const absl::Status& reason) { return FromStatus(reason, /*returned=*/false); }

FailurePtr Thrown(std::exception_ptr thrown) {
  auto failure = std::make_shared<ThrownFailure>();
  failure->thrown = std::move(thrown);
  TaskSink* const executor = this_threads_pool != nullptr ? this_threads_pool : current_executor;
  if (executor != nullptr) failure->thrown_in = executor->weak_from_this();
  return failure;
}

const absl::Status& StatusOrThrow(const Failure& failure) {
  if (!failure.thrown) return failure.status;
  failure.MarkRead();
  std::rethrow_exception(failure.thrown);
}

}  // namespace threadmill::internal
