// A limit on how many tasks or coroutines do something at once, whose waits are futures.
#pragma once

#include <cstddef>
#include <memory>
#include <utility>

#include "threadmill/future.h"

namespace threadmill {

// Hands out permits in order of arrival. Those who wait hold no thread, and a wait whose future is
// cancelled takes no permit.
//
//   Future<Page> Fetch(Semaphore& connections, Url url) {
//     const absl::StatusOr<Semaphore::Permit> permit = co_await connections.Acquire();
//     if (!permit.ok()) co_return permit.status();
//     co_return co_await Download(url);
//   }
//
// Every method may be called from any thread.
class Semaphore {
  class Core;

 public:
  // Goes back to its semaphore when it is destroyed, even in a future that nobody read. It may
  // outlive the semaphore.
  class [[nodiscard]] Permit {
   public:
    Permit() = default;
    Permit(Permit&&) noexcept = default;
    Permit& operator=(Permit&& other) noexcept;
    ~Permit() { Release(); }

    // Gives the permit back early. Later calls do nothing.
    void Release();

   private:
    friend class Core;
    explicit Permit(std::shared_ptr<Core> core) : core_(std::move(core)) {}

    std::shared_ptr<Core> core_;
  };

  explicit Semaphore(std::size_t permits);
  Semaphore(const Semaphore&) = delete;
  Semaphore& operator=(const Semaphore&) = delete;
  // Completes the futures that still wait as CANCELLED.
  ~Semaphore();

  Future<Permit> Acquire();

  // The permits that nobody holds.
  std::size_t available() const;

 private:
  const std::shared_ptr<Core> core_;
};

}  // namespace threadmill
