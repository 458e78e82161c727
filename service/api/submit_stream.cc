// Submit in bulk.
#include <algorithm>
#include <chrono>
#include <climits>
#include <optional>
#include <ranges>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/btree_map.h"
#include "google/protobuf/io/coded_stream.h"
#include "google/protobuf/wire_format_lite.h"
#include "service/api/operations.h"
#include "service/api/outbox.h"
#include "service/api/wire.h"
#include "service/base/prefetch.h"
#include "service/base/status.h"

namespace threadmill::service {
namespace {

// No item is taken while this many have no result on the wire, or this many bytes of results wait.
// Once a batch has to wait, so does reading, and the transport holds the client back.
constexpr std::size_t kWindow = 4096;
constexpr std::int64_t kUnsentSize = 8 * kMiB;
// A stream with no more than this of unsent results never holds its tasks back.
constexpr std::int64_t kSmallOutbox = kMiB;

// About the size of a local task, which is what most handles are.
constexpr std::size_t kTaskSize = 768;

// Items taken before other calls are served.
constexpr int kSlice = 512;

// A message costs both sides more than a small task does. So for this long after one, the next
// waits until it can answer one in so many of the items under way.
constexpr std::chrono::milliseconds kGatherTime(4);
constexpr std::size_t kGatherShare = 16;
constexpr std::int64_t kGatheredSize = 64 * kKiB;  // So many bytes are worth a message too.

// Takes the next field off a SubmitStreamRequest, since a batch parsed whole can take a hundred
// times its size. Gives the field's bytes; or none, if it is not an item. An error empties `batch`.
absl::StatusOr<std::optional<std::string_view>> TakeField(std::string_view& batch) {
  using Wire = google::protobuf::internal::WireFormatLite;
  constexpr std::uint32_t kItem =
      Wire::MakeTag(v1::SubmitStreamRequest::kItemsFieldNumber, Wire::WIRETYPE_LENGTH_DELIMITED);
  google::protobuf::io::CodedInputStream input(
      reinterpret_cast<const std::uint8_t*>(batch.data()),
      static_cast<int>(std::min<std::size_t>(batch.size(), INT_MAX)));
  const std::uint32_t tag = input.ReadTag();
  int size = 0;
  if (tag == kItem ? !input.ReadVarintSizeAsInt(&size) || !input.Skip(size)
                   : !Wire::SkipField(&input, tag)) {
    batch = {};
    return Invalid("a message is not a valid threadmill.v1.SubmitStreamRequest");
  }
  const std::string_view field = batch.substr(0, input.CurrentPosition());
  batch.remove_prefix(field.size());
  if (tag != kItem) return std::nullopt;
  return field.substr(field.size() - size);
}

// The items whose tasks have something to tell the stream. Thread-safe.
class Inbox {
 public:
  explicit Inbox(std::function<void()> wake) : wake_(std::move(wake)) {}

  void Add(std::int64_t index) {
    {
      const Lock lock(mutex_);
      indexes_.push_back(index);
      if (indexes_.size() != wake_at_) return;
    }
    wake_();
  }

  // The stream is woken next once `count` have come, with those that this returns. If those are
  // enough already, it takes `count` more.
  std::vector<std::int64_t> Take(std::size_t count) {
    const Lock lock(mutex_);
    wake_at_ = std::max<std::size_t>(count > indexes_.size() ? count - indexes_.size() : count, 1);
    return std::exchange(indexes_, {});
  }

 private:
  const std::function<void()> wake_;
  Mutex mutex_;
  std::vector<std::int64_t> indexes_ ABSL_GUARDED_BY(mutex_);
  std::size_t wake_at_ ABSL_GUARDED_BY(mutex_) = 1;
};

// An item moves from `batch_` to `waiting_` to `outbox_` to the wire. `Resume` moves what can move.
class SubmitStreamCall final : public Call {
 public:
  using Call::Call;

 private:
  struct Waiting {
    TaskRef task;
    TaskHandle::WatchId watch;
  };

  void Begin() override {
    inbox_ = std::make_shared<Inbox>(Waker());
    WakeOn({Event::kClosing, Event::kConfigApplied});
    Resume();
  }

  void Resume() override {
    if (over()) return;
    const std::size_t wanted = CountToGather();
    CollectResults(wanted);
    outbox_.Charge();
    HoldTasksIfFull();
    if (const absl::Status allowed = CheckAccess(); !allowed.ok()) {
      ending_ = allowed;
      batch_ = {};
    }
    for (int taken = 0; HasItem() && HasRoom() && taken < kSlice; ++taken) TakeItem();
    outbox_.Charge();  // A repeat may have had its result at once.
    for (const auto& task : std::exchange(unstarted_, {})) task->Start();
    if (!writing_ && (outbox_.count() >= wanted || outbox_.bytes() >= kGatheredSize)) Write();
    if (HasItem() && HasRoom()) Waker()();
    if (HasItem()) return;

    if (api().closing && !ending_) ending_ = Exiting();
    if (!ending_ && !reading_) Read();
    if (ending_ && !writing_ && (waiting_.empty() || scope().is_removed())) Finish(*ending_);
  }

  // The stream is woken next once the outbox could have `wanted` results.
  void CollectResults(std::size_t wanted) {
    std::vector<std::pair<std::int64_t, TaskRef>> ready;
    for (const std::int64_t index :
         inbox_->Take(wanted - std::min(wanted, writing_ ? 0 : outbox_.count()))) {
      ready.emplace_back(index, std::move(waiting_.extract(index).mapped().task));
    }
    for (std::size_t i = 0; i < ready.size(); ++i) {
      if (i + 2 < ready.size()) PrefetchObject(ready[i + 2].second.get(), kTaskSize);
      outbox_.Add(ready[i].first, std::move(ready[i].second));
    }
  }

  // How many results are worth a wake-up and a message. If more than one, a timer ends the wait for
  // them.
  std::size_t CountToGather() {
    const Deadline end = After(kGatherTime, last_write_);
    if (waiting_.size() < 2 * kGatherShare || api().clock.Now() >= end) return 1;
    if (std::exchange(gather_end_, end) != end) {
      api().clock.Cancel(std::exchange(timer_, api().clock.Schedule(end, Waker())));
    }
    return waiting_.size() / kGatherShare;
  }

  // Newest first, or each cancel would free a thread to start the next.
  void OnOver(bool /*aborted*/) override {
    for (const auto& [index, item] : std::views::reverse(waiting_))
      item.task->Unwatch(item.watch, TaskHandle::Leaver::kSubmitter);
  }

  // The tasks that it has taken would otherwise go on making results for a client that reads none.
  // Each such stream gets no more than it leaves of `limits.pending_size`.
  void HoldTasksIfFull() {
    const bool hold =
        outbox_.bytes() > kSmallOutbox && (holding_ || outbox_.bytes() > scope().room());
    if (hold == std::exchange(holding_, hold)) return;
    for (const auto& [index, item] : waiting_) item.task->SetHeld(hold);
  }

  bool HasItem() const { return !batch_.empty(); }
  bool HasRoom() const {
    return !holding_ && waiting_.size() + outbox_.count() < kWindow &&
           outbox_.bytes() < kUnsentSize;
  }

  void Read() {
    reading_ = true;
    batch_ = {};
    transport().Receive();
  }

  void OnReceived(bool ok) override {
    reading_ = false;
    if (ending_) return Resume();
    const absl::StatusOr<std::string_view> bytes = ok ? ReceivedBytes() : std::string_view();
    batch_ = bytes.value_or("");
    if (!ok || !bytes.ok()) ending_ = bytes.status();
    Resume();
  }

  void TakeItem() {
    const absl::StatusOr<std::optional<std::string_view>> item = TakeField(batch_);
    if (!item.ok()) ending_ = item.status();
    if (!item.ok() || !*item) return;
    const std::int64_t index = next_index_++;
    absl::StatusOr<TaskRef> task = Submit(**item);
    if (task.ok()) {
      unstarted_.push_back(*task);
      const auto until = item_.wait() ? TaskHandle::Until::kEnded : TaskHandle::Until::kAdmitted;
      if (const auto watch =
              (*task)->Watch(until, [inbox = inbox_, index] { inbox->Add(index); })) {
        waiting_.emplace_hint(waiting_.end(), index, Waiting{*std::move(task), *watch});
        return;
      }
    }
    outbox_.Add(index, std::move(task));
  }

  absl::StatusOr<TaskRef> Submit(std::string_view bytes) {
    if (!item_.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) return Garbled(item_);
    ASSIGN_OR_RETURN(Request request, FromWire(item_));
    Trace(request);
    return scope().Submit(std::move(request));
  }

  void Write() {
    writing_ = true;
    last_write_ = api().clock.Now();
    outbox_.SendBatch([this](v1::SubmitStreamResponse& batch) { Send(batch); });
  }

  void OnSent(bool ok) override {
    outbox_.OnSent();
    writing_ = !ok;  // After a failure, `Abort` is all that is left.
    if (ok) Resume();
  }

  std::shared_ptr<Inbox> inbox_;
  std::string_view batch_;  // The rest of the message last received.
  v1::SubmitRequest item_;
  std::int64_t next_index_ = 0;
  std::vector<TaskRef> unstarted_;
  absl::btree_map<std::int64_t, Waiting> waiting_;
  Outbox outbox_{*this};
  Deadline last_write_;
  Deadline gather_end_;
  ServiceClock::TimerId timer_;
  bool reading_ = false;
  bool writing_ = false;
  bool holding_ = false;
  // No more will be read, and the stream ends with this once every item is answered.
  std::optional<absl::Status> ending_;
};

}  // namespace

std::shared_ptr<Call> operations::SubmitStream(const CallContext& context) {
  return std::make_shared<SubmitStreamCall>(context);
}

}  // namespace threadmill::service
