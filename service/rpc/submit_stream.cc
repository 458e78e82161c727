#include "service/rpc/submit_stream.h"

#include <optional>
#include <ranges>
#include <utility>
#include <vector>

#include "absl/container/btree_map.h"
#include "service/base/status.h"
#include "service/rpc/batch_reader.h"
#include "service/rpc/convert.h"
#include "service/rpc/outbox.h"

namespace threadmill::service {
namespace {

// No item is taken while this many have no result on the wire, or this many bytes of results wait.
// Once a batch has to wait, so does reading, and HTTP/2 holds the client back.
constexpr std::size_t kWindow = 4096;
constexpr std::int64_t kUnsentSize = 8 * kMiB;
// Items taken before other calls get their turn.
constexpr int kSlice = 512;

// The items whose jobs have woken the stream. Thread-safe.
class Inbox {
 public:
  explicit Inbox(std::function<void()> wake) : wake_(std::move(wake)) {}

  void Add(std::int64_t index) {
    {
      const Lock lock(mutex_);
      indexes_.push_back(index);
      if (indexes_.size() > 1) return;
    }
    wake_();
  }

  std::vector<std::int64_t> Take() {
    const Lock lock(mutex_);
    return std::exchange(indexes_, {});
  }

 private:
  const std::function<void()> wake_;
  Mutex mutex_;
  std::vector<std::int64_t> indexes_ ABSL_GUARDED_BY(mutex_);
};

// An item moves from `batch_` to `waiting_` to `outbox_` to the wire. `Resume` moves what can move.
class SubmitStream final : public Call {
 public:
  using Call::Call;

 private:
  struct Waiting {
    std::shared_ptr<TaskHandle> job;
    TaskHandle::WatchId watch;
  };

  void Begin() override {
    inbox_ = std::make_shared<Inbox>(Waker());
    subscription_.emplace(backend().tasks.control().news(), Waker());
    Resume();
  }

  void Resume() override {
    if (over()) return;
    for (const std::int64_t index : inbox_->Take()) {
      outbox_.Add(index, std::move(waiting_.extract(index).mapped().job));
    }
    for (int taken = 0; HasItem() && HasRoom() && taken < kSlice; ++taken) TakeItem();
    for (const auto& task : std::exchange(unstarted_, {})) task->Start();
    if (!writing_ && outbox_.count() > 0) Write();
    if (HasItem() && HasRoom()) Waker()();
    if (HasItem()) return;

    if (backend().closing && !ending_) ending_ = Exiting();
    if (!ending_ && !reading_) Read();
    if (ending_ && !writing_ && waiting_.empty()) Finish(*ending_);
  }

  // Newest first, or each cancel would free a thread to start the next.
  void OnGone() override {
    for (const auto& [index, item] : std::views::reverse(waiting_)) item.job->Abandon(item.watch);
  }

  bool HasItem() const { return !batch_.empty(); }
  bool HasRoom() const {
    return waiting_.size() + outbox_.count() < kWindow && outbox_.bytes() < kUnsentSize;
  }

  void Read() {
    reading_ = true;
    batch_ = {};
    stream().Read(&bytes_, Then([this](bool ok) {
      reading_ = false;
      if (ok) {
        batch_ = BatchReader(bytes_);
      } else {
        ending_ = absl::OkStatus();
      }
      Resume();
    }));
  }

  void TakeItem() {
    const absl::StatusOr<std::optional<std::string_view>> item = batch_.Next();
    if (!item.ok()) ending_ = item.status();
    if (!item.ok() || !*item) return;
    const std::int64_t index = next_index_++;
    absl::StatusOr<TaskService::Handle> job = Submit(**item);
    if (job.ok()) {
      unstarted_.push_back(*job);
      const auto until = item_.wait() ? TaskHandle::Until::kEnded : TaskHandle::Until::kAdmitted;
      if (const auto watch = (*job)->Watch(until, [inbox = inbox_, index] { inbox->Add(index); })) {
        waiting_.emplace_hint(waiting_.end(), index, Waiting{*std::move(job), *watch});
        return;
      }
    }
    outbox_.Add(index, std::move(job));
  }

  absl::StatusOr<TaskService::Handle> Submit(std::string_view bytes) {
    if (!item_.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) return Garbled(item_);
    ASSIGN_OR_RETURN(Request request, FromWire(item_));
    return backend().tasks.Submit(std::move(request));
  }

  void Write() {
    writing_ = true;
    stream().Write(outbox_.NextBatch(), Then([this](bool ok) {
                     outbox_.OnSent();
                     writing_ = !ok;  // After a failure, `OnGone` is all that is left.
                     if (ok) Resume();
                   }));
  }

  std::optional<News::Subscription> subscription_;
  std::shared_ptr<Inbox> inbox_;
  grpc::ByteBuffer bytes_;
  BatchReader batch_;
  v1::SubmitRequest item_;
  std::int64_t next_index_ = 0;
  std::vector<TaskService::Handle> unstarted_;
  absl::btree_map<std::int64_t, Waiting> waiting_;
  Outbox outbox_{backend().tasks.budget()};
  bool reading_ = false;
  bool writing_ = false;
  // No more will be read, and the stream ends with this once every item is answered.
  std::optional<absl::Status> ending_;
};

}  // namespace

std::shared_ptr<Call> MakeSubmitStream(Backend& backend, Loop& loop) {
  return std::make_shared<SubmitStream>(backend, loop);
}

}  // namespace threadmill::service
