// A pool as an execution context of standalone Asio, 1.18 or later. For Boost's, see boost_asio.h.
#pragma once

#include <utility>

#include <asio/execution.hpp>
#include <asio/execution_context.hpp>

#include "threadmill/internal/asio_context.h"

namespace threadmill {

// Its executor works wherever that of an `asio::thread_pool` does: with `post`, `co_spawn`,
// strands, timers and sockets. Asio starts one thread of its own to watch the last two.
//
//   AsioContext context(pool);
//   asio::co_spawn(context, Serve(), asio::detached);
//
// Asio cannot hear of a refusal, so a handler that meets a full pool waits for room, whatever the
// policy; the caller is responsible for how many it posts. A handler that meets a pool that is shut
// down is destroyed without being run, as in a stopped `io_context`.
//
// The pool must outlive the context. The destructor waits for the handlers that are in the pool,
// so none of them may call it, and it destroys those that come later.
using AsioContext = internal::AsioContext<asio::execution_context, asio::execution::context_t,
                                          asio::execution::blocking_t>;

}  // namespace threadmill
