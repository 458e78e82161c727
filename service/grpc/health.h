// grpc.health.v1, served from our own loops: gRPC's built-in service slows every other call.
#pragma once

#include <vector>

#include "service/api/operations.h"

namespace threadmill::service {

const std::vector<Operation>& HealthOperations();

}  // namespace threadmill::service
