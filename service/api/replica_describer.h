// This server process, as ListReplicas and the other replicas see it.
#pragma once

#include <string>

#include "service/backends/backend.h"
#include "threadmill/v1/executor.pb.h"

namespace threadmill::service {

// Thread-safe. Make it when the server starts; `local` must outlive it.
class ReplicaDescriber {
 public:
  ReplicaDescriber(const BackendContext& context, const Backend& local);

  // It may block. It leaves out the workers' `resident_size`.
  v1::Replica Describe(const Pools& pools, const Retention& retention) const;

 private:
  const BackendContext context_;
  const Backend& local_;
  const std::string host_;
  const absl::Time start_time_;
};

}  // namespace threadmill::service
