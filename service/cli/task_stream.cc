#include "service/cli/task_stream.h"

#include <deque>
#include <optional>
#include <thread>
#include <unordered_map>
#include <utility>

#include <grpcpp/channel.h>

#include "service/base/mutex.h"
#include "threadmill/v1/executor.grpc.pb.h"

namespace threadmill::service {
namespace {

// A larger item travels alone.
constexpr std::size_t kBatchBytes = kMiB;

using Results = std::vector<v1::SubmitResult>;

// An operation's tag is the address of what it reads or fills.
struct Event {
  void* tag = nullptr;
  bool ok = false;
};

}  // namespace

class TaskStream::Calls {
 public:
  Calls(const Client& client, v1::SubmitRequest request, const EventFd& wake_up)
      : client_(client),
        request_(std::move(request)),
        stub_(client.channel_),
        stream_(stub_.AsyncSubmitStream(client.AddToken(context_), &queue_, &batches_)),
        listener_([this, &wake_up] { Listen(wake_up); }) {
    stream_->Read(&reply_, &reply_);
  }

  ~Calls() {
    context_.TryCancel();
    queue_.Shutdown();
    listener_.join();
  }

  void Add(std::int64_t index, const std::string& payload) {
    v1::SubmitRequest item = request_;
    item.set_payload(payload);
    const std::size_t bytes = item.ByteSizeLong();
    if (batches_.empty() || last_batch_bytes_ + bytes > kBatchBytes) {
      batches_.emplace_back();
      last_batch_bytes_ = 0;
    }
    *batches_.back().add_items() = std::move(item);
    last_batch_bytes_ += bytes;
    index_at_[next_position_++] = index;
  }

  Results Exchange() {
    Results results;
    for (const Event& event : TakeEvents()) {
      if (event.tag == &batches_) {
        may_write_ = event.ok;
      } else if (event.tag == &reply_) {
        OnRead(event.ok, results);
      } else if (event.tag == &status_) {
        end = status_.ok() ? absl::UnavailableError("the server ended the stream early")
                           : AsError(client_.Explain(status_, context_));
      }
    }
    Write();
    return results;
  }

  bool closing = false;
  std::optional<absl::Status> end;

 private:
  void Listen(const EventFd& wake_up) {
    for (Event event; queue_.Next(&event.tag, &event.ok); wake_up.Set()) {
      const Lock lock(mutex_);
      events_.push_back(event);
    }
  }

  std::vector<Event> TakeEvents() {
    const Lock lock(mutex_);
    return std::exchange(events_, {});
  }

  void Write() {
    if (!may_write_ || (batches_.empty() && !closing)) return;
    may_write_ = false;
    if (batches_.empty()) return stream_->WritesDone(&closing);
    stream_->Write(batches_.front(), &batches_);
    batches_.pop_front();
  }

  void OnRead(bool ok, Results& results) {
    if (!ok) return stream_->Finish(&status_, &status_);
    for (v1::SubmitResult& result : *reply_.mutable_results()) {
      if (const auto entry = index_at_.extract(result.index())) {
        result.set_index(entry.mapped());
        results.push_back(std::move(result));
      }
    }
    stream_->Read(&reply_, &reply_);
  }

  const Client& client_;
  const v1::SubmitRequest request_;
  v1::ExecutorService::Stub stub_;
  grpc::CompletionQueue queue_;

  std::deque<v1::SubmitStreamRequest> batches_;
  std::size_t last_batch_bytes_ = 0;
  bool may_write_ = false;
  std::int64_t next_position_ = 0;
  std::unordered_map<std::int64_t, std::int64_t> index_at_;  // By position in the stream.
  v1::SubmitStreamResponse reply_;
  grpc::Status status_;
  grpc::ClientContext context_;
  std::unique_ptr<grpc::ClientAsyncReaderWriter<v1::SubmitStreamRequest, v1::SubmitStreamResponse>>
      stream_;

  Mutex mutex_;
  std::vector<Event> events_ ABSL_GUARDED_BY(mutex_);
  std::thread listener_;
};

TaskStream::TaskStream(const Client& client, v1::SubmitRequest request, const EventFd& wake_up)
    : calls_(std::make_unique<Calls>(client, std::move(request), wake_up)) {}
TaskStream::~TaskStream() = default;

void TaskStream::Add(std::int64_t index, const std::string& payload) {
  calls_->Add(index, payload);
}
void TaskStream::Close() { calls_->closing = true; }
Results TaskStream::Exchange() { return calls_->Exchange(); }
bool TaskStream::has_ended() const { return calls_->end.has_value(); }
absl::Status TaskStream::why_ended() const { return *calls_->end; }

}  // namespace threadmill::service
