// Gives attempts to one worker, and acts on what the worker says.
#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "service/handlers/worker/ahead_window.h"
#include "service/handlers/worker/channel.h"

namespace threadmill::service {

// Attempts that have a slot, and that no worker holds at the moment.
struct UnsentAttempts {
  struct Entry {
    const Attempt* attempt;
    int reruns = 0;
  };

  // Those that a worker held when it failed. Each runs by itself, before the rest.
  std::list<Entry> alone = {};
  std::list<Entry> together = {};
};

// What one worker has done, over all its exchanges.
struct WorkerRecord {
  std::int64_t served = 0;      // The attempts that it was given.
  std::int64_t task_limit = 0;  // The most that it may be given; 0 is any number.
  bool has_succeeded = false;
  bool has_failed = false;  // Its latest answer was an error.
  bool asks_to_retire = false;
  bool retires_with_error = false;
  bool has_sent_late_message = false;
  std::vector<std::string> lost_tasks = {};  // Those that it had read when its channel closed.
  AheadWindow window = {};
};

// `fault` completes "the worker ...".
Failure BrokeProtocol(const absl::Status& fault);

// It lasts for one batch, or for as long as the worker holds any attempt. Each attempt that it
// takes from `unsent` or `slots` is finished, put back, or goes back to `unsent`.
//
// It never blocks and belongs to no thread. The channel's owner makes one call at a time. After an
// error, the owner must call `TakeBack`, end the worker and call `OnClosed`.
class WorkerExchange {
 public:
  WorkerExchange(WorkerChannel& channel, const WorkerConfig& config, const HandlerContext& context,
                 WorkerRecord& record, SlotGroup& slots, UnsentAttempts& unsent);
  WorkerExchange(const WorkerExchange&) = delete;
  WorkerExchange& operator=(const WorkerExchange&) = delete;
  ~WorkerExchange();

  // Acts on slots that were filled, attempts that were stopped and time that has passed. Call it
  // first, after messages, on `WorkerChannel::Wake`, and at the time that it returns.
  absl::StatusOr<Deadline> Advance();
  absl::Status OnMessage(WorkerMessage message);
  // Returns to the pool's queue the attempts that were sent ahead, and that the worker has not
  // begun.
  void TakeBack();
  // Decides what becomes of each attempt that the worker held. `failure` is for the one to blame.
  void OnClosed(Failure failure);
  // The worker is to be replaced, so it offers no more slots.
  void Retire() { is_retiring_ = true; }

  // These are valid after `Advance`. While it gathers, replies can wait until the next `Advance`.
  bool is_gathering() const { return is_gathering_; }
  bool is_done() const { return held_.empty() && (sent_ > 0 || queue_.empty()); }

 private:
  using StopCallback = std::stop_callback<std::function<void()>>;

  // An attempt that the worker owes a final message.
  struct Held {
    Held(UnsentAttempts::Entry from, std::function<void()> wake)
        : entry(from), grace(*from.attempt), on_stop(from.attempt->stop, std::move(wake)) {}

    const UnsentAttempts::Entry entry;
    GracePeriod grace;
    StopCallback on_stop;
    std::int64_t number = 0;         // In the order of sending.
    std::optional<Failure> failure;  // It fails with this, whatever its final message says.
  };

  // Starts and checks the grace periods. Returns when the first ends, or an error if one has.
  absl::StatusOr<Deadline> CheckStops();
  // How many more attempts the worker could be sent now.
  std::int64_t CountRoom() const;
  // Returns when to look again.
  Deadline SendBatchIfDue();
  // The same. Once the worker has answered, it fills the worker's window again.
  Deadline SendAhead();
  std::int64_t CountRoomAhead() const;
  // Moves the first of the queue to `held_`. Null if it cannot be sent, and is finished instead.
  const Attempt* HoldNext(bool is_ahead = false);
  std::unique_ptr<Held> Release(const std::string& id);
  absl::Status OnStrayMessage(const WorkerMessage& message);

  WorkerChannel& channel_;
  const WorkerConfig& config_;
  const HandlerContext& context_;
  WorkerRecord& record_;
  SlotGroup& slots_;
  UnsentAttempts& unsent_;
  const bool is_alone_;
  std::list<UnsentAttempts::Entry>& queue_;
  const Deadline batch_deadline_;
  std::int64_t sent_ = 0;
  bool is_retiring_ = false;
  bool has_stray_answer_ = false;
  std::atomic<bool> any_stopping_ = false;
  std::list<StopCallback> batch_stops_;  // For the attempts that wait for their batch to fill.
  absl::flat_hash_map<std::string, std::unique_ptr<Held>> held_;  // By task id.
  std::deque<const Attempt*> ahead_;  // Those of `held_` that wait for another to end, in order.
  Deadline progress_time_ = context_.clock.Now();  // When it last saw the worker answer.
  std::int64_t answers_ = 0;                       // Since then.
  bool is_gathering_ = false;
};

}  // namespace threadmill::service
