#include "threadmill/internal/join.h"

#include "threadmill/internal/catch.h"

namespace threadmill::internal {

struct Join::Progress {
  Index decisive;
  StateList unwanted;
  Ref<FutureState> ended;  // The owner, if this thread ended the join.
  bool is_last = false;
};

void Join::Start() {
  Progress progress;
  {
    const Locked lock(lock_);
    for (Input& input : inputs_) {
      if (input.state->AddDependent(input)) continue;
      --unheard_;
      if (!progress.decisive && IsDecisive(input)) progress.decisive = &input - inputs_.data();
    }
    if (progress.decisive || unheard_ == 0) End(progress, progress.unwanted);
  }
  ListenerList ready;
  Proceed(progress, ready);
  NotifyAll(ready);
}

void Join::Hear(const Input& input, ListenerList& ready) {
  {
    const Locked lock(lock_);
    if (unheard_ > 1 && (ended_ || !IsDecisive(input))) [[likely]] {
      --unheard_;
      return;
    }
  }
  Progress progress;
  {
    const Locked lock(lock_);
    progress.is_last = --unheard_ == 0;
    if (!ended_) {
      if (IsDecisive(input)) progress.decisive = &input - inputs_.data();
      if (progress.decisive || progress.is_last) End(progress, progress.unwanted);
    }
  }
  if (progress.ended || progress.is_last) Proceed(progress, ready);
}

void Join::Abandon(StateList& unwanted) {
  Progress progress;
  {
    const Locked lock(lock_);
    if (ended_) return;
    End(progress, unwanted);
  }
  ReleaseInputs();
  if (progress.is_last) owner_.Release();
}

void Join::ListInputs(StateList& needed) {
  if (rule_ != Rule::kAll) return;
  const Locked lock(lock_);
  if (ended_) return;
  for (const Input& input : inputs_) input.state->ListIfPending(needed);
}

bool Join::IsDecisive(const Input& input) const {
  return rule_ != Rule::kAll || input.state->failure();
}

// Last first, so that a task that stops does not make way for one about to be cancelled.
void Join::End(Progress& progress, StateList& unwanted) {
  ended_ = true;
  for (auto input = inputs_.rbegin(); unheard_ > 0 && input != inputs_.rend(); ++input) {
    if (input->state->RemoveDependent(*input, &unwanted)) --unheard_;
  }
  progress.ended = Ref(owner_);
  progress.is_last = unheard_ == 0;
}

void Join::Proceed(Progress& progress, ListenerList& ready) {
  if (progress.ended) {
    NoteSlowCode();
    if (rule_ != Rule::kAny) {
      for (const Ref<FutureState>& input : progress.unwanted) input->Cancel();
    }
    FailurePtr failure;
    std::exception_ptr thrown = Catch([&] {
      failure = rule_ == Rule::kAll && progress.decisive
                    ? inputs_[*progress.decisive].state->failure()
                    : Conclude(progress.decisive);
    });
    if (thrown) failure = Thrown(std::move(thrown));
    ReleaseInputs();
    owner_.Publish(std::move(failure), ready);
  }
  if (progress.is_last) owner_.Release();
}

}  // namespace threadmill::internal
