// Closing a gRPC server so that a call which races with it can be retried.
#pragma once

#include <list>

#include <grpcpp/server.h>

#include "service/rpc/loop.h"

namespace threadmill::service {

// Closes every connection, and shuts `server` down. A call that is under way fails
// as UNAVAILABLE. `loops` are all of the server's, and must be running.
void HangUp(grpc::Server& server, std::list<Loop>& loops);

}  // namespace threadmill::service
