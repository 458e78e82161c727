#include "threadmill/internal/coroutine_state.h"

#include <atomic>
#include <memory>
#include <optional>
#include <stop_token>

namespace threadmill::internal {
namespace {

struct CancelTask {
  void operator()() const { Future<void>(task).Cancel(); }  // Cancelling destroys this object.
  Future<void> task;
};

}  // namespace

void CoroutineDriver::Await(Ref<FutureState> source) {
  ready_ = nullptr;
  ListenerList ready;
  Follow(owner_, std::move(source), ready);
  NotifyAll(ready);
}

void CoroutineDriver::Notify(ListenerList& ready) noexcept {
  ready_ = &ready;
  ReleaseSource(owner_);
  NoteSlowCode(/*for_callback=*/true);
  Resume();
}

void CoroutineDriver::Resume() { is_unwanted() ? End(nullptr) : frame_.resume(); }

void CoroutineDriver::End(FailurePtr failure) {
  frame_.destroy();
  {
    std::shared_ptr<void> closure;
    const Locked lock(closure_lock_);
    closure.swap(closure_);
    has_ended_ = true;
  }
  ListenerList ready;
  Finish(owner_, std::move(failure), ready_ != nullptr ? *ready_ : ready);
  NotifyAll(ready);
}

void CoroutineDriver::Keep(const std::shared_ptr<void>& closure) {
  const Locked lock(closure_lock_);
  if (!has_ended_ && !closure_) closure_ = closure;
}

void CoroutineDriver::Hop(absl::FunctionRef<Future<void>(Task)> submit) {
  ready_ = nullptr;
  // A task's future can fail, by `Cancel`, just as the task starts. The frame goes to the first.
  const auto claimed = std::make_shared<std::atomic<bool>>(false);
  const std::stop_token stop = owner_.stop_source().get_token();
  Future<void> task;
  try {
    task = submit([this, claimed] {
      if (!claimed->exchange(true)) Resume();
    });
  } catch (...) {
    if (!claimed->exchange(true)) End(Thrown());
    return;
  }
  auto on_cancel = std::make_unique<std::stop_callback<CancelTask>>(stop, CancelTask{task});
  task.OnComplete([this, claimed, on_cancel = std::move(on_cancel)](const Future<void>& done) {
    if (!claimed->exchange(true)) End(FutureAccess::State(done).failure());
  });
}

}  // namespace threadmill::internal
