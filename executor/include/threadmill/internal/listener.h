// What waits for a future, and how it is told without recursing.
#pragma once

#include <utility>

namespace threadmill::internal {

class ListenerList;

// In at most one list at a time.
class Listener {
 public:
  Listener() = default;
  Listener(const Listener&) = delete;
  Listener& operator=(const Listener&) = delete;

  // Called once each time that it has listened. A listener that completes another future appends
  // that future's listeners to `ready`, so that a chain of any length runs as a loop.
  virtual void Notify(ListenerList& ready) noexcept = 0;

 protected:
  ~Listener() = default;

 private:
  friend class ListenerList;

  Listener* previous_ = nullptr;
  Listener* next_ = nullptr;
};

// Owns nothing. Not thread-safe.
class ListenerList {
 public:
  ListenerList() = default;
  explicit ListenerList(Listener& only) { PushBack(only); }
  ListenerList(const ListenerList&) = delete;
  ListenerList& operator=(const ListenerList&) = delete;

  bool empty() const { return first_ == nullptr; }

  void PushFront(Listener& listener) { Link(listener, nullptr, first_); }
  void PushBack(Listener& listener) { Link(listener, last_, nullptr); }

  void Erase(Listener& listener) {
    After(listener.previous_) = listener.next_;
    Before(listener.next_) = listener.previous_;
  }

  Listener& PopFront() {
    Listener& front = *first_;
    Erase(front);
    return front;
  }

  // Empties `other`.
  void Append(ListenerList& other) {
    if (other.empty()) return;
    other.first_->previous_ = last_;
    After(last_) = std::exchange(other.first_, nullptr);
    last_ = std::exchange(other.last_, nullptr);
  }

 private:
  // Null stands for either end.
  Listener*& After(Listener* listener) { return listener != nullptr ? listener->next_ : first_; }
  Listener*& Before(Listener* listener) {
    return listener != nullptr ? listener->previous_ : last_;
  }

  void Link(Listener& listener, Listener* previous, Listener* next) {
    listener.previous_ = previous;
    listener.next_ = next;
    After(previous) = Before(next) = &listener;
  }

  Listener* first_ = nullptr;
  Listener* last_ = nullptr;
};

// Notifies the listeners, and those that they make ready, until `ready` is empty. User code in a
// listener can lead here again. Past a small depth, such a call leaves its listeners to the call
// that it is nested in, so the stack stays bounded.
void NotifyAll(ListenerList& ready);

inline void NotifyOne(Listener& listener) {
  ListenerList ready(listener);
  NotifyAll(ready);
}

// Notifies what nested calls of `NotifyAll` have left. For a thread that is about to block.
void NotifyDeferred();

}  // namespace threadmill::internal
