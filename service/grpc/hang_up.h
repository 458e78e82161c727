// Closing a gRPC server so that a call which races with it can be retried.
#pragma once

#include <grpcpp/server.h>

#include "service/grpc/loop.h"

namespace threadmill::service {

// Closes every connection, and shuts `server` down. A call that is under way fails
// as UNAVAILABLE. `loops` are all of the server's, and must be running.
void HangUp(grpc::Server& server, const Loops& loops);

}  // namespace threadmill::service
