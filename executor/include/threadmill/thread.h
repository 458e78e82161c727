// Named threads, and the factory through which a pool makes them.
#pragma once

#include <pthread.h>

#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <utility>

#include "absl/status/statusor.h"

namespace threadmill {

// Owns a thread. Destruction joins it or, on that very thread, detaches it.
class Thread {
 public:
  // Runs `body` on a new thread. A `stack_size` of 0 is the system's default. The kernel keeps
  // 15 bytes of a name, so there a longer one loses its middle and keeps its final number.
  static absl::StatusOr<Thread> Start(std::string name, std::function<void()> body,
                                      std::size_t stack_size = 0);

  // The full name of the calling thread; empty unless `Start` made it.
  static const std::string& CurrentName();

  Thread() = default;
  Thread(Thread&& other) noexcept : handle_(std::exchange(other.handle_, std::nullopt)) {}
  Thread& operator=(Thread&& other) noexcept;
  ~Thread();

  // Whether it owns one.
  explicit operator bool() const { return handle_.has_value(); }

 private:
  std::optional<pthread_t> handle_;
};

// Starts a thread that calls `body` once, or fails without calling it. A factory may rename the
// thread, size its stack or wrap `body`, but must not wait for `body`:
//
//   options.thread_factory = [](std::string name, std::function<void()> body) {
//     return Thread::Start(std::move(name), std::move(body), /*stack_size=*/256 << 10);
//   };
using ThreadFactory =
    std::function<absl::StatusOr<Thread>(std::string name, std::function<void()> body)>;

}  // namespace threadmill
