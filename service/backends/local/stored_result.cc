#include "service/backends/local/stored_result.h"

#include <algorithm>
#include <utility>

namespace threadmill::service {
namespace {

absl::Status Unreadable(const std::string& id, const absl::Status& error) {
  // Retention may remove a row or a file at any time.
  if (absl::IsNotFound(error)) return Refuse(Reason::kUnknownTask, "task ", id, " is not retained");
  return Refuse(Reason::kStoreUnavailable, "cannot read task ", id,
                " from data_dir: ", error.message());
}

}  // namespace

StoredResult::StoredResult(std::uint64_t number, std::string id, TaskState state,
                           std::shared_ptr<journal::Reader> reader)
    : NumberedTask(number, {}, nullptr, {}), id_(std::move(id)), reader_(std::move(reader)) {
  pool_name_ = &pool_;
  state_ = state;
}

absl::Status StoredResult::Load(bool with_output) {
  const absl::Status read = Read(with_output);
  if (!read.ok()) refusal_ = Unreadable(id_, read);
  std::vector<std::function<void()>> watchers;
  {
    const Lock lock(mutex_);
    is_loaded_ = true;
    watchers.swap(watchers_);
  }
  for (const std::function<void()>& wake : watchers) wake();
  return refusal_;
}

absl::Status StoredResult::Read(bool with_output) {
  // A returned task is always shown with its request.
  ASSIGN_OR_RETURN(std::optional<journal::TaskRow> row,
                   reader_->ReadTask(number(), {state() == TaskState::kReturned, with_output}));
  if (!row) return absl::NotFoundError("");
  if (with_output) {
    ASSIGN_OR_RETURN(output_file_, reader_->OpenOutput(row->summary));
  }
  request_ = std::move(row->request);
  // Replies look for an output on disk only if this is set.
  request_.streamed = request_.streamed || output_file_ != nullptr;
  create_time_ = row->summary.create_time;
  was_rerun = row->summary.was_rerun;
  pool_ = std::move(row->summary.pool);
  status_ = std::move(row->status);
  status_.snapshot.due_time.reset();
  status_.snapshot.was_rerun = was_rerun;
  output_ = std::move(row->output);
  return absl::OkStatus();
}

std::optional<StoredResult::WatchId> StoredResult::Watch(Until /*until*/,
                                                         std::function<void()> wake) {
  {
    const Lock lock(mutex_);
    if (is_loaded_) return std::nullopt;
    watchers_.push_back(std::move(wake));
    if (watchers_.size() > 1) return 0;
  }
  Task load = [self = shared_from_this()] { self->Load(/*with_output=*/true).IgnoreError(); };
  if (!reader_->threads().Execute(std::move(load)).ok()) Load(/*with_output=*/true).IgnoreError();
  return 0;
}

absl::StatusOr<std::string> StoredResult::ReadOutput(int attempt, std::int64_t offset,
                                                     std::int64_t most) const {
  if (attempt != status_.snapshot.output.attempt) return "";
  if (output_file_) return output_file_->Read(offset, most);
  return output_.substr(std::min<std::size_t>(offset, output_.size()), most);
}

absl::StatusOr<std::optional<Request>> StoredResult::CopyRequest() const {
  if (!has_request()) return std::nullopt;
  absl::StatusOr<std::optional<journal::TaskRow>> row =
      reader_->ReadTask(number(), {.payload = true});
  if (!row.ok() && !absl::IsNotFound(row.status())) return Unreadable(id_, row.status());
  if (!row.ok() || !*row || (*row)->summary.is_evicted) return std::nullopt;
  if (!(*row)->plan.empty()) (*row)->request.SetPlan((*row)->plan);
  return std::move((*row)->request);
}

}  // namespace threadmill::service
