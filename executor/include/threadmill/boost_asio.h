// A pool as an execution context of Boost.Asio, from Boost 1.74 on.
#pragma once

#include <boost/asio/execution.hpp>
#include <boost/asio/execution_context.hpp>
#include <utility>

#include "threadmill/internal/asio_context.h"

namespace threadmill {

// Behaves as `AsioContext` in asio.h does.
using BoostAsioContext =
    internal::AsioContext<boost::asio::execution_context, boost::asio::execution::context_t,
                          boost::asio::execution::blocking_t>;

}  // namespace threadmill
