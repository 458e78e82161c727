#include "service/api/scope.h"

#include <algorithm>

namespace threadmill::service {

const std::string& Scope::client() const {
  static const std::string kNone;
  return client_ ? client_->name : kNone;
}

bool Scope::is_removed() const {
  return client_ && !pools_->snapshot()->config.auth.clients.contains(client_->name);
}

// `Conceal` gives the message, which is the same as for a handler that does not exist.
absl::Status Scope::Claim(Request& request) const {
  if (!client_) return absl::OkStatus();
  request.SetClient(client_->name);
  const std::string handler = request.handler.empty() ? kDefaultName : request.handler;
  if (MayUse(handler) && pools_->snapshot()->handlers.contains(handler)) return absl::OkStatus();
  return Refusal(Reason::kUnknownHandler, "");
}

bool Scope::Narrow(TaskSelection& selection) const {
  if (selection.client.empty()) selection.client = client();
  return MaySee(client(), selection.client);
}

absl::StatusOr<TaskRef> Scope::Submit(Request&& request) const {
  RETURN_IF_ERROR(Claim(request));
  return router().Submit(std::move(request));
}

absl::StatusOr<TaskRouter::PayloadRule> Scope::CheckAhead(Request& request) const {
  RETURN_IF_ERROR(Claim(request));
  return router().CheckAhead(request);
}

absl::StatusOr<TaskRef> Scope::Find(const std::string& id, TaskHandle::Until until) const {
  return router().Find(id, until, client());
}

absl::StatusOr<TaskRef> Scope::Cancel(const std::string& id) const {
  return router().Cancel(id, client());
}

absl::StatusOr<std::optional<Request>> Scope::FindRequest(const TaskHandle& task) const {
  RETURN_IF_ERROR(CheckRoom());
  return router().FindRequest(task.id());
}

absl::StatusOr<std::string> Scope::List(TaskListing listing, const std::string& page_token,
                                        const TaskVisitor& visit) const {
  if (!Narrow(listing.selection)) return "";
  return router().List(listing, page_token, visit);
}

absl::StatusOr<std::int64_t> Scope::ApplyToAll(BulkAction action, TaskSelection selection,
                                               bool count_only) const {
  if (!Narrow(selection)) return 0;
  return router().ApplyToAll(action, selection, count_only);
}

absl::StatusOr<RerunResult> Scope::Rerun(TaskSelection selection, bool count_only) const {
  if (!Narrow(selection)) return RerunResult();
  return router().Rerun(selection, count_only);
}

std::int64_t Scope::room() const {
  return pools_->context().budget.room(pools_->snapshot()->config.limits, client());
}

absl::Status Scope::CheckRoom() const {
  if (room() >= 0) return absl::OkStatus();
  return Refuse(Reason::kPendingLimit, "unsent replies are past limits.pending_size, ",
                pools_->snapshot()->config.limits.pending_size);
}

absl::Status Scope::CheckRoomForCopy(const TaskHandle& task) const {
  const bool is_free = !IsFinal(task.state()) || task.is_charged() ||
                       std::max(task.snapshot().output.size, task.size()) <= kSmallResult;
  return is_free ? absl::OkStatus() : CheckRoom();
}

}  // namespace threadmill::service
