#include "service/rpc/submit_stream.h"

#include <deque>
#include <optional>
#include <ranges>
#include <utility>
#include <vector>

#include "absl/container/btree_map.h"
#include "google/protobuf/arena.h"
#include "service/base/status.h"
#include "service/base/text.h"
#include "service/rpc/convert.h"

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

// An item moves from `batch_` to `waiting_` to `ready_` to the wire. `Resume` moves what can move.
class SubmitStream final : public Call {
 public:
  using Call::Call;

 private:
  using Outcome = absl::StatusOr<std::shared_ptr<TaskHandle>>;

  struct Waiting {
    std::shared_ptr<TaskHandle> job;
    TaskHandle::WatchId watch;
  };

  struct Ready {
    std::int64_t index;
    Outcome outcome;
    std::int64_t size;
    Budget::Charge charge;
  };

  void Begin() override {
    inbox_ = std::make_shared<Inbox>(Waker());
    subscription_.emplace(backend().tasks.control().news(), Waker());
    Resume();
  }

  void Resume() override {
    if (over()) return;
    for (const std::int64_t index : inbox_->Take()) {
      MakeReady(index, std::move(waiting_.extract(index).mapped().job));
    }
    for (int taken = 0; HasItem() && HasRoom() && taken < kSlice; ++taken) TakeItem();
    for (const auto& task : std::exchange(unstarted_, {})) task->Start();
    if (!writing_ && !ready_.empty()) Write();
    if (HasItem() && HasRoom()) Waker()();
    if (HasItem()) return;

    if (backend().closing && !ending_)
      ending_ = Refuse(Reason::kPoolShutDown, "the server is exiting");
    if (!ending_ && !reading_) Read();
    if (ending_ && !writing_ && waiting_.empty()) Finish(*ending_);
  }

  // Newest first, or each cancel would free a thread to start the next.
  void OnGone() override {
    for (const auto& [index, item] : std::views::reverse(waiting_)) item.job->Abandon(item.watch);
  }

  bool HasItem() const { return next_item_ < batch_.items_size(); }
  bool HasRoom() const {
    return waiting_.size() + ready_.size() < kWindow && unsent_ < kUnsentSize;
  }

  void Read() {
    reading_ = true;
    batch_ = {};
    next_item_ = 0;
    stream().Read(&bytes_, Then([this](bool ok) {
      reading_ = false;
      const absl::Status parsed = ok ? Parse(bytes_, batch_) : absl::OkStatus();
      if (!ok || !parsed.ok()) {
        batch_.Clear();
        ending_ = parsed;
      }
      Resume();
    }));
  }

  Outcome SubmitItem(v1::SubmitRequest& item) {
    ASSIGN_OR_RETURN(Request request, FromWire(item));
    return backend().tasks.Submit(std::move(request));
  }

  void TakeItem() {
    v1::SubmitRequest& item = *batch_.mutable_items(next_item_++);
    const std::int64_t index = next_index_++;
    Outcome job = SubmitItem(item);
    if (job.ok()) {
      unstarted_.push_back(*job);
      const auto until = item.wait() ? TaskHandle::Until::kEnded : TaskHandle::Until::kAdmitted;
      if (const auto watch = (*job)->Watch(until, [inbox = inbox_, index] { inbox->Add(index); })) {
        waiting_.emplace_hint(waiting_.end(), index, Waiting{*std::move(job), *watch});
        return;
      }
    }
    MakeReady(index, std::move(job));
  }

  void MakeReady(std::int64_t index, Outcome job) {
    if (absl::Status refusal = job.ok() ? (*job)->refusal() : absl::OkStatus(); !refusal.ok()) {
      job = std::move(refusal);
    }
    Ready& item = ready_.emplace_back(Ready{index, std::move(job), 0, {}});
    if (!item.outcome.ok() || !IsFinal((*item.outcome)->state())) return;
    // The result takes the place in the budget that the task has given up.
    item.size = (*item.outcome)->size();
    item.charge = backend().tasks.budget().Hold(item.size);
    unsent_ += item.size;
  }

  static void Fill(const Ready& item, v1::SubmitResult& result) {
    result.set_index(item.index);
    if (item.outcome.ok()) return ToWire(**item.outcome, Output::kWith, *result.mutable_task());
    v1::Refusal& refusal = *result.mutable_refusal();
    refusal.set_code(static_cast<int>(item.outcome.status().code()));
    refusal.set_reason(ReasonOf(item.outcome.status()));
    refusal.set_message(Shortened(MessageOf(item.outcome.status())));
  }

  // Sends all that is ready and fits in one batch; or one result, however large.
  void Write() {
    google::protobuf::Arena arena;
    auto& results = *google::protobuf::Arena::CreateMessage<v1::SubmitStreamResponse>(&arena);
    std::size_t bytes = 0;
    std::size_t count = 0;
    for (; count < ready_.size(); ++count) {
      Fill(ready_[count], *results.add_results());
      bytes += results.results().rbegin()->ByteSizeLong();
      if (bytes > kBatchSize && count > 0) {
        results.mutable_results()->RemoveLast();
        break;
      }
    }
    writing_ = true;
    stream().Write(Serialize(results), Then([this, count](bool ok) {
                     for (std::size_t i = 0; i < count; ++i) {
                       unsent_ -= ready_.front().size;
                       ready_.pop_front();
                     }
                     writing_ = !ok;  // After a failure, `OnGone` is all that is left.
                     if (ok) Resume();
                   }));
  }

  std::optional<News::Subscription> subscription_;
  std::shared_ptr<Inbox> inbox_;
  grpc::ByteBuffer bytes_;
  v1::SubmitStreamRequest batch_;
  int next_item_ = 0;
  std::int64_t next_index_ = 0;
  std::vector<TaskService::Handle> unstarted_;
  absl::btree_map<std::int64_t, Waiting> waiting_;
  std::deque<Ready> ready_;  // Those being written included.
  std::int64_t unsent_ = 0;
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
