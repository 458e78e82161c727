// What one caller may see and do. This is the one place that keeps named clients apart: an
// operation reaches tasks only through its call's scope, and the call sends nothing that has not
// passed it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "google/protobuf/message.h"
#include "service/pools/task_router.h"

namespace threadmill::service {

// For a named client, another's task and a handler that it may not use do not exist. Any other
// caller sees everything. Its const methods are thread-safe.
class Scope {
 public:
  Scope(const PoolRegistry& pools, ClientRef client) : pools_(&pools), client_(std::move(client)) {}

  bool is_client() const { return client_ != nullptr; }
  // Empty unless the caller is a named client.
  const std::string& client() const;
  // Whether a reload has removed the caller's named client.
  bool is_removed() const;
  bool shows_logs() const { return !client_ || client_->shows_logs; }
  bool MayUse(const std::string& handler) const { return !client_ || client_->MayUse(handler); }

  // As in `TaskRouter`.
  absl::StatusOr<TaskRef> Submit(Request&& request) const;
  absl::StatusOr<TaskRouter::PayloadRule> CheckAhead(Request& request) const;
  absl::StatusOr<TaskRef> Find(const std::string& id, TaskHandle::Until until) const;
  absl::StatusOr<TaskRef> Cancel(const std::string& id) const;
  absl::StatusOr<std::optional<Request>> FindRequest(const TaskHandle& task) const;
  absl::StatusOr<std::string> List(TaskListing listing, const std::string& page_token,
                                   const TaskVisitor& visit) const;
  absl::StatusOr<std::int64_t> ApplyToAll(BulkAction action, TaskSelection selection,
                                          bool count_only) const;
  absl::StatusOr<RerunResult> Rerun(TaskSelection selection, bool count_only) const;

  // The caller's part of the spool and of the `Budget`.
  Spool& spool() const { return pools_->context().spool.Of(client()); }
  Budget::Charge Hold(std::int64_t bytes) const {
    return pools_->context().budget.Hold(bytes, client());
  }
  std::int64_t room() const;
  absl::Status CheckRoom() const;
  // Any number of calls can ask for one result, and each reply is a copy. They can ask again.
  absl::Status CheckRoomForCopy(const TaskHandle& task) const;

  // scope_concealment.cc. These take out what the caller may not see: of a refusal, and of the
  // tasks, events and refusals anywhere in a reply.
  absl::Status Conceal(const absl::Status& refusal) const;
  void Conceal(google::protobuf::Message& reply) const;

 private:
  TaskRouter router() const { return TaskRouter(*pools_); }
  // Makes the request the caller's, unless the caller may not use its handler.
  absl::Status Claim(Request& request) const;
  // Narrows the selection to the caller's tasks. Returns false if it asks for another's.
  bool Narrow(TaskSelection& selection) const;
  // What a named client is told in place of such a refusal's message. Nothing if it may see that.
  std::optional<std::string> PlainMessage(Reason reason) const;

  const PoolRegistry* pools_;
  ClientRef client_;
};

}  // namespace threadmill::service
