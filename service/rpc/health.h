// grpc.health.v1, served from our own loops: gRPC's built-in service slows every other call.
#pragma once

#include <memory>

#include "absl/status/status.h"
#include "service/rpc/unary_call.h"

namespace threadmill::service {

absl::Status CheckHealth(UnaryCall& call);
std::shared_ptr<Call> MakeHealthWatch(Backend& backend, Loop& loop);

}  // namespace threadmill::service
