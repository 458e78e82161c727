#include "threadmill/internal/future_state.h"

#include "uncaught.h"

namespace threadmill::internal {
namespace {

void RunCallback(Task& callback) {
  if (const std::exception_ptr thrown = Catch(callback)) ReportUncaught(thrown);
}

}  // namespace

void FutureState::Complete(const absl::Status& verdict) {
  if (!decided_.exchange(true)) Publish(verdict);
}

bool FutureState::Cancel() {
  if (decided_.exchange(true)) return false;
  // The queue slot is free by the time anyone sees the outcome.
  if (const std::shared_ptr<TaskHolder> holder = holder_.lock()) holder->Remove(ticket_);
  stop_.request_stop();
  Publish(absl::CancelledError("the task was cancelled"));
  return true;
}

void FutureState::Publish(const absl::Status& verdict) {
  verdict_ = verdict;
  std::vector<Task> callbacks;
  {
    const Locked lock(lock_);
    published_ = true;
    callbacks.swap(callbacks_);
  }
  done_.Set();
  if (!callbacks.empty()) NoteSlowCode(/*for_callback=*/true);
  for (Task& callback : callbacks) RunCallback(callback);
}

void FutureState::AddCallback(Task callback) {
  {
    const Locked lock(lock_);
    if (!published_) {
      callbacks_.push_back(std::move(callback));
      return;
    }
  }
  done_.Wait();  // The publisher is a step away from setting it.
  RunCallback(callback);
}

bool FutureState::WaitUntil(Deadline deadline) {
  if (done()) return true;
  done_.Spin();
  return done_.WaitUntil(deadline);
}

}  // namespace threadmill::internal
