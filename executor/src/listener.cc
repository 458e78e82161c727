#include "threadmill/internal/listener.h"

#include "threadmill/internal/task_sink.h"

namespace threadmill::internal {
namespace {

// Deeper than programs nest by design, and shallow enough for a small stack.
constexpr int kMaxNotifyDepth = 32;

thread_local int notify_depth = 0;
// Set while a listener runs at `kMaxNotifyDepth`: what the calls nested in it have left.
thread_local ListenerList* deferred_listeners = nullptr;

void NotifyAtMaxDepth(ListenerList& ready) {
  ListenerList deferred;
  ListenerList* const outer = std::exchange(deferred_listeners, &deferred);
  while (!ready.empty()) {
    ready.PopFront().Notify(ready);
    ready.Append(deferred);
  }
  deferred_listeners = outer;
}

}  // namespace

void NotifyAll(ListenerList& ready) {
  if (deferred_listeners != nullptr) {
    deferred_listeners->Append(ready);
    return;
  }
  const ExecutorScope scope(nullptr);
  if (++notify_depth == kMaxNotifyDepth) NotifyAtMaxDepth(ready);
  while (!ready.empty()) ready.PopFront().Notify(ready);
  --notify_depth;
}

void NotifyDeferred() {
  if (deferred_listeners == nullptr) return;
  const ExecutorScope scope(nullptr);
  ListenerList ready;
  ready.Append(*deferred_listeners);
  NotifyAtMaxDepth(ready);
}

}  // namespace threadmill::internal
