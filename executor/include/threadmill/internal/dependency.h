// How a stage or a coroutine waits for one future at a time.
#pragma once

#include <utility>

#include "threadmill/internal/future_state.h"
#include "threadmill/internal/listener.h"
#include "threadmill/internal/ref.h"

namespace threadmill::internal {

// The producer of an `owner` state, as it listens to a *source*. `Notify` follows each `Start` or
// `Follow` exactly once: when the source is done, or sooner if the owner is cancelled.
class Dependency : public Listener {
 protected:
  Dependency() = default;
  ~Dependency() = default;

  // For an owner that has not been handed out.
  void Start(Ref<FutureState> source) {
    source_ = std::move(source);
    if (!source_->AddDependent(*this)) NotifyOne(*this);
  }

  // Replaces the source. `this` may be gone when it returns.
  void Follow(FutureState& owner, Ref<FutureState> source, ListenerList& ready);

  // Stops listening to a source that is not done, so that no `Notify` follows. Returns false,
  // having done nothing, if the owner has been cancelled.
  bool Unfollow(FutureState& owner);

  // For the owner's `OnCancel` and `ListNeeded`.
  Listener* Abandon(FutureState& owner, StateList& unwanted);
  void ListSource(FutureState& owner, StateList& needed);

  // Lets go of the source, so that no chain of states is left to be destroyed by recursion.
  void ReleaseSource(FutureState& owner);

  // Completes the owner, and gives up the source and the producer's reference.
  void Finish(FutureState& owner, FailurePtr&& failure, ListenerList& ready) {
    Ref<FutureState> source;
    const auto take_source = [&] { source = std::move(source_); };
    if (owner.PublishAndRelease(std::move(failure), ready, take_source)) [[likely]] {
      return;
    }
    ReleaseSource(owner);
    owner.Release();
  }

  FutureState* source() const { return source_.get(); }

 private:
  Ref<FutureState> source_;  // The producer changes it under the owner's lock.
};

}  // namespace threadmill::internal
