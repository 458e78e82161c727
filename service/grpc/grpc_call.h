// Carries one call between gRPC and its operation.
#pragma once

#include "service/api/operations.h"
#include "service/grpc/loop.h"
#include "service/grpc/raw_service.h"
#include "service/monitor/call_metrics.h"

namespace threadmill::service {

// An operation, as one server serves it.
struct Endpoint {
  const Operation& operation;
  RawService& service;
  int index;
  CallMetrics::Method& metrics;
};

// Accepts calls to `endpoint`, which must outlive them, one after another until the server stops.
void AcceptCalls(const Endpoint& endpoint, Api& api, Loop& loop);

}  // namespace threadmill::service
