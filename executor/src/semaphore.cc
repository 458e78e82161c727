#include "threadmill/semaphore.h"

#include "absl/base/thread_annotations.h"
#include "threadmill/internal/wait_queue.h"
#include "threadmill/promise.h"

namespace threadmill {

using internal::Locked;

class Semaphore::Core : public std::enable_shared_from_this<Core> {
 public:
  explicit Core(std::size_t permits) : available_(permits) {}

  Future<Permit> Acquire() {
    {
      const Locked lock(lock_);
      if (available_ == 0) return waiters_.Add(shared_from_this());
      --available_;
    }
    return MakeReadyFuture(Permit(shared_from_this()));
  }

  // The permit goes straight to the first waiter, so no newcomer overtakes that one.
  void Release() {
    internal::ListenerList ready;
    {
      const Locked lock(lock_);
      const auto grant = [this](auto& /*cargo*/) { return Permit(shared_from_this()); };
      if (!waiters_.ServeFirst(ready, grant)) ++available_;
    }
    NotifyAll(ready);
  }

  void CancelWaiters() {
    const auto failure = internal::Dropped(absl::CancelledError("the semaphore was destroyed"));
    internal::ListenerList ready;
    {
      const Locked lock(lock_);
      waiters_.FailAll(failure, ready);
    }
    NotifyAll(ready);
  }

  std::size_t available() {
    const Locked lock(lock_);
    return available_;
  }

 private:
  internal::BackoffLock lock_;
  std::size_t available_ ABSL_GUARDED_BY(lock_);
  internal::WaitQueue<Permit> waiters_ ABSL_GUARDED_BY(lock_){lock_};
};

Semaphore::Permit& Semaphore::Permit::operator=(Permit&& other) noexcept {
  Permit incoming(std::move(other));
  std::swap(core_, incoming.core_);
  return *this;
}

void Semaphore::Permit::Release() {
  if (const std::shared_ptr<Core> core = std::exchange(core_, nullptr)) core->Release();
}

Semaphore::Semaphore(std::size_t permits) : core_(std::make_shared<Core>(permits)) {}

Semaphore::~Semaphore() { core_->CancelWaiters(); }

Future<Semaphore::Permit> Semaphore::Acquire() { return core_->Acquire(); }

std::size_t Semaphore::available() const { return core_->available(); }

}  // namespace threadmill
