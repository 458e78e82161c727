// The Asio adapter, written once for both of Asio's namespaces.
#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <utility>

#include "threadmill/thread_pool_executor.h"

namespace threadmill::internal {

// `Context` is Asio's `execution_context`. `ContextProperty` and `Blocking` are its `context_t` and
// `blocking_t`.
template <typename Context, typename ContextProperty, typename Blocking>
class AsioContext : public Context {
 public:
  class executor_type {  // NOLINT(*-identifier-naming): Asio's name.
   public:
    template <typename F>
    void execute(F handler) const {
      context_->Post(std::move(handler));
    }

    Context& query(ContextProperty /*unused*/) const noexcept { return *context_; }
    static constexpr Blocking query(Blocking /*unused*/) noexcept { return Blocking::never; }
    executor_type require(typename Blocking::never_t /*unused*/) const { return *this; }

    friend bool operator==(const executor_type& a, const executor_type& b) noexcept = default;

   private:
    friend class AsioContext;
    explicit executor_type(AsioContext& context) : context_(&context) {}

    AsioContext* context_;
  };

  explicit AsioContext(ThreadPoolExecutor& pool) : pool_(pool) {}

  ~AsioContext() {
    {
      std::unique_lock lock(mutex_);
      closed_ = true;
      idle_.wait(lock, [this] { return handlers_ == 0; });
    }
    // While the members exist, since destroying a waiting operation may post a handler.
    this->shutdown();
    this->destroy();
  }

  executor_type get_executor() { return executor_type(*this); }

 private:
  struct Uncount {
    void operator()(AsioContext* context) const {
      const std::lock_guard lock(context->mutex_);
      if (--context->handlers_ == 0) context->idle_.notify_all();
    }
  };

  template <typename F>
  struct Counted {
    void operator()() { std::move(handler)(); }

    std::unique_ptr<AsioContext, Uncount> count;  // First, so that it outlives the handler.
    F handler;
  };

  template <typename F>
  void Post(F handler) {
    {
      const std::lock_guard lock(mutex_);
      if (closed_) return;
      ++handlers_;
    }
    pool_.ExecuteWhenRoom(
        Counted<F>{std::unique_ptr<AsioContext, Uncount>(this), std::move(handler)});
  }

  ThreadPoolExecutor& pool_;
  std::mutex mutex_;
  std::condition_variable idle_;
  std::int64_t handlers_ = 0;  // Guarded by `mutex_`, as is `closed_`.
  bool closed_ = false;
};

}  // namespace threadmill::internal
