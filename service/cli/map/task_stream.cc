#include "service/cli/map/task_stream.h"

#include <utility>

#include "service/model/refusal.h"

namespace threadmill::service {

TaskStream::TaskStream(const Client& client, v1::SubmitRequest request, const EventFd& wake_up)
    : client_(client),
      request_(std::move(request)),
      stub_(client.stub()),
      stream_(stub_.AsyncSubmitStream(client.AddHeaders(context_), &queue_, &batches_)),
      listener_([this, &wake_up] { Listen(wake_up); }) {
  stream_->Read(&reply_, &reply_);
}

TaskStream::~TaskStream() {
  context_.TryCancel();
  queue_.Shutdown();
  listener_.join();
}

void TaskStream::Add(std::int64_t index, const std::string& payload) {
  v1::SubmitRequest item = request_;
  item.set_payload(payload);
  const std::size_t bytes = item.ByteSizeLong();
  if (batches_.empty() || last_batch_bytes_ + bytes > kMiB) {  // A larger item travels alone.
    batches_.emplace_back();
    last_batch_bytes_ = 0;
  }
  *batches_.back().add_items() = std::move(item);
  last_batch_bytes_ += bytes;
  index_at_[next_position_++] = index;
}

TaskStream::Results TaskStream::Exchange() {
  Results results;
  for (const Completion& event : TakeCompletions()) {
    if (event.tag == &batches_) {
      may_write_ = event.ok;
    } else if (event.tag == &reply_) {
      OnRead(event.ok, results);
    } else if (event.tag == &status_) {
      if (!status_.ok()) refusal_ = client_.Explain(status_, context_);
      end_ = status_.ok() ? absl::UnavailableError("the server ended the stream early")
                          : AsError(refusal_);
    }
  }
  Write();
  return results;
}

TaskStream::Results TaskStream::TakeUnanswered() {
  Results results;
  for (const auto& [position, index] : std::exchange(index_at_, {})) {
    v1::SubmitResult& result = results.emplace_back();
    result.set_index(index);
    *result.mutable_refusal() = refusal_;
    // A server that exits answers all that it has read before it ends the stream.
    if (position >= written_count_)
      result.mutable_refusal()->set_reason(NameOf(Reason::kPoolShutDown));
  }
  return results;
}

void TaskStream::Listen(const EventFd& wake_up) {
  for (Completion event; queue_.Next(&event.tag, &event.ok); wake_up.Set()) {
    const Lock lock(mutex_);
    completions_.push_back(event);
  }
}

std::vector<TaskStream::Completion> TaskStream::TakeCompletions() {
  const Lock lock(mutex_);
  return std::exchange(completions_, {});
}

void TaskStream::Write() {
  if (!may_write_ || (batches_.empty() && !closing_)) return;
  may_write_ = false;
  if (batches_.empty()) return stream_->WritesDone(&closing_);
  stream_->Write(batches_.front(), &batches_);
  written_count_ += batches_.front().items_size();
  batches_.pop_front();
}

void TaskStream::OnRead(bool ok, Results& results) {
  if (!ok) return stream_->Finish(&status_, &status_);
  for (v1::SubmitResult& result : *reply_.mutable_results()) {
    if (const auto entry = index_at_.extract(result.index())) {
      result.set_index(entry.mapped());
      results.push_back(std::move(result));
    }
  }
  stream_->Read(&reply_, &reply_);
}

}  // namespace threadmill::service
