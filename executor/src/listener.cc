#include "threadmill/internal/listener.h"

namespace threadmill::internal {
namespace {

// Deeper than programs nest by design, and shallow enough for a small stack.
constexpr int kMaxNotifyDepth = 32;

thread_local int notify_depth = 0;
// The list of the call of `NotifyAll` that runs at `kMaxNotifyDepth`, if there is one.
thread_local ListenerList* deepest_list = nullptr;

void Drain(ListenerList& ready) {
  while (!ready.empty()) ready.PopFront().Notify(ready);
}

}  // namespace

void NotifyAll(ListenerList& ready) {
  if (deepest_list != nullptr) {
    deepest_list->Append(ready);
    return;
  }
  if (++notify_depth == kMaxNotifyDepth) deepest_list = &ready;
  Drain(ready);
  deepest_list = nullptr;
  --notify_depth;
}

void NotifyDeferred() {
  if (deepest_list != nullptr) Drain(*deepest_list);
}

}  // namespace threadmill::internal
