// How a future waits for several others at once.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "threadmill/internal/backoff_lock.h"
#include "threadmill/internal/future_state.h"
#include "threadmill/internal/value_state.h"

namespace threadmill::internal {

// The producer of an owner state. It *ends* once: at a decisive input, when all are done, or when
// the owner is cancelled. It then stops listening, so a long-lived input keeps nothing of it.
class Join {
 public:
  enum class Rule : std::uint8_t {
    kAll,   // The first failure is decisive, and the rest are cancelled.
    kAny,   // The first input is decisive, and the rest go on.
    kRace,  // The first input is decisive, and the rest are cancelled.
  };
  using Index = std::optional<std::size_t>;

 protected:
  Join(FutureState& owner, Rule rule, std::size_t count)
      : owner_(owner), rule_(rule), inputs_(count), unheard_(count) {}
  ~Join() = default;

  // For each input, and then `Start`. The subclass keeps the inputs alive until `ReleaseInputs`.
  void SetInput(std::size_t index, FutureState& state) {
    inputs_[index].join = this;
    inputs_[index].state = &state;
  }
  void Start() ABSL_LOCKS_EXCLUDED(lock_);
  // For the owner's `OnCancel` and `ListNeeded`.
  void Abandon(StateList& unwanted) ABSL_LOCKS_EXCLUDED(lock_);
  void ListInputs(StateList& needed) ABSL_LOCKS_EXCLUDED(lock_);

  // Stores the owner's value, or returns its failure. It may throw.
  virtual FailurePtr Conclude(Index decisive) = 0;
  virtual void ReleaseInputs() = 0;

 private:
  struct Input final : Listener {
    void Notify(ListenerList& ready) noexcept override { join->Hear(*this, ready); }

    Join* join = nullptr;
    FutureState* state = nullptr;
  };
  // What is left to do once the lock is free.
  struct Progress;

  void Hear(const Input& input, ListenerList& ready) ABSL_LOCKS_EXCLUDED(lock_);
  bool IsDecisive(const Input& input) const;
  void End(Progress& progress, StateList& unwanted) ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);
  void Proceed(Progress& progress, ListenerList& ready) ABSL_LOCKS_EXCLUDED(lock_);

  FutureState& owner_;
  const Rule rule_;
  std::vector<Input> inputs_;
  BackoffLock lock_;
  // Inputs that may yet call `Hear`. The last gives up the producer's reference.
  std::size_t unheard_ ABSL_GUARDED_BY(lock_);
  bool ended_ ABSL_GUARDED_BY(lock_) = false;
};

// `Inputs` is a vector or a tuple of futures. `conclude(output, inputs, decisive)` is `Conclude`.
template <typename T, typename Inputs, typename F>
class JoinState final : public ValueState<T>, Join {
 public:
  static Future<T> Make(Rule rule, Inputs inputs, F conclude) {
    std::size_t count = 0;
    ForEach(inputs, [&](const auto&) { ++count; });
    JoinState& state = *new JoinState(rule, count, std::move(inputs), std::move(conclude));
    Future<T> output(Ref<JoinState>::Adopt(state));
    state.Start();
    return output;
  }

 private:
  JoinState(Rule rule, std::size_t count, Inputs inputs, F conclude)
      : Join(*this, rule, count), futures_(std::move(inputs)), conclude_(std::move(conclude)) {
    std::size_t index = 0;
    ForEach(*futures_, [&](const auto& input) { SetInput(index++, FutureAccess::State(input)); });
  }

  static void ForEach(const Inputs& inputs, auto visit) {
    if constexpr (requires { inputs.begin(); }) {
      for (const auto& input : inputs) visit(input);
    } else {
      std::apply([&](const auto&... input) { (visit(input), ...); }, inputs);
    }
  }

  FailurePtr Conclude(Index decisive) override { return conclude_(*this, *futures_, decisive); }
  void ReleaseInputs() override { futures_.reset(); }
  void ListNeeded(StateList& needed) override { ListInputs(needed); }
  Listener* OnCancel(StateList& unwanted) override {
    Abandon(unwanted);
    return nullptr;
  }

  std::optional<Inputs> futures_;
  F conclude_;
};

template <typename T, typename Inputs, typename F>
Future<T> MakeJoin(Join::Rule rule, Inputs inputs, F conclude) {
  return JoinState<T, Inputs, F>::Make(rule, std::move(inputs), std::move(conclude));
}

}  // namespace threadmill::internal
