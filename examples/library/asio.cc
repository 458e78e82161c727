// Asio's handlers and coroutines on a pool.
#include "threadmill/asio.h"

#include <chrono>
#include <iostream>

#include <asio/co_spawn.hpp>
#include <asio/post.hpp>
#include <asio/steady_timer.hpp>
#include <asio/use_awaitable.hpp>
#include <asio/use_future.hpp>

#include "threadmill/executors.h"

namespace {

asio::awaitable<bool> WaitAndLook(const threadmill::ThreadPoolExecutor& pool) {
  asio::steady_timer timer(co_await asio::this_coro::executor, std::chrono::milliseconds(1));
  co_await timer.async_wait(asio::use_awaitable);
  co_return pool.OwnsCurrentThread();
}

}  // namespace

int main() {
  const auto pool = threadmill::NewFixedThreadPool(2).value();

  threadmill::AsioContext context(*pool);
  asio::post(context, asio::use_future([] { std::cout << "posted\n"; })).get();
  // Prints: posted
  std::cout << asio::co_spawn(context, WaitAndLook(*pool), asio::use_future).get() << '\n';
  // Prints: 1
}
