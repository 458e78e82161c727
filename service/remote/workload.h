// All the attempts of one remote worker, over all its connections.
#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "service/remote/attempt_store.h"
#include "service/remote/prefetch_limit.h"
#include "service/remote/remote_attempt.h"
#include "service/remote/remote_handler.h"
#include "service/remote/remote_slots.h"

namespace threadmill::service {

// What the workloads of one app share. Only the counters are for other threads.
struct WorkloadContext {
  // An attempt that has ended, and whose task is to move on once its slot has been offered again.
  struct Ended {
    SlotAttempt slot;
    std::function<void()> on_stored;
  };

  bool is_exiting() const { return leave_at != kNever; }

  ServiceClock& clock;
  Duration lease = {};
  bool allows_prefetch = false;
  // Once the server exits: when stored attempts are left to the next server. Until then workers can
  // return those that they have not started.
  Deadline leave_at = kNever;
  std::vector<Ended> ended = {};
  std::atomic<int> busy_workers = 0;
  std::atomic<std::int64_t> running = 0;
  std::atomic<std::int64_t> completed = 0;
};

// It decides what the worker is sent and acts on the worker's reports, but knows nothing of the
// connection. It never blocks, but for a payload or an output on disk. For its app's thread.
class Workload {
 public:
  // Any thread may call `post`, to have the app's thread do something and then call `Advance`.
  using Post = std::function<void(std::function<void(Workload&)>)>;

  Workload(WorkloadContext& context, const std::string& worker, Post post)
      : context_(context), worker_(worker), post_(std::move(post)) {}

  // Starts the attempt of an entry that the executor has put in one of its slots. `declared` is
  // null if the worker has gone meanwhile.
  void Take(Task entry, const Declaration* declared);
  // Adds the stored attempts that it has taken since it was last asked. They are sent only if the
  // next `OnRecorded` says so, for which it takes one value each.
  void ListUnrecorded(std::int64_t connection, std::vector<AttemptStore::Holding>& holdings) const;
  void OnRecorded(std::vector<bool>::const_iterator& recorded);

  // For an attempt that an earlier server process or connection sent. `Reconcile` must follow.
  void Resume(Task entry);
  // Matches its attempts with those that the worker says it has, on a new connection.
  void Reconcile(const v1::Hello& hello, v1::Welcome& welcome);
  // In a shared pool, before those two: lets go of what earlier connections were sent.
  void LeaveAll();
  // For an attempt that was recorded for an earlier connection, and so never arrived.
  void Return(Task entry);

  // An error means that the worker has broken the protocol.
  absl::Status OnReport(const v1::Report& report);
  void SetSlots(const v1::Slots& slots);
  // Queues again the attempts that have not been sent.
  void ReturnUnsent();
  // Does that, and ends with `result` all that have been sent. Returns how many those were.
  std::int64_t EndAll(const AttemptResult& result);

  // Acts on stops and on time that has passed. Returns when it is next to be called.
  Deadline Advance(bool is_connected);
  // Closes the batch that is filling, if it is full, is due or `is_wanted`.
  WorkerRoom PlanRoom(bool is_wanted);
  // Adds what the worker is to be told now. Returns whether that is anything.
  bool Fill(v1::WorkResponse& message);

  // Whether an attempt depends on the worker's coming back.
  bool has_attempts() const { return open_count_ > 0 || unsettled_count_ > 0; }
  std::int64_t open_count() const { return open_count_; }
  std::int64_t completed_count() const { return completed_count_; }
  std::int64_t slot_count() const { return slots_; }

 private:
  using AttemptRef = std::shared_ptr<RemoteAttempt>;

  // workload.cc: from a slot to the end.
  AttemptRef Start(Task entry);
  void CountOpen(const RemoteAttempt& attempt, int change);
  void End(const AttemptRef& attempt, AttemptResult result);
  void OnWorkerEnded(const AttemptRef& attempt, const v1::Report& report);
  void AcknowledgeIfSettled(const RemoteAttempt& attempt);
  void ReleaseSlot(RemoteAttempt& attempt);
  Deadline CheckUnsent(Deadline now);
  Deadline CheckSent(Deadline now, bool is_connected);
  Deadline CheckAhead(Deadline now);

  // workload_sending.cc: the room, and the messages.
  // Some attempt must be unsent or unrecorded.
  const RemoteAttempt& first_waiting() const;
  // Null unless a batch is filling or waits to be sent.
  const RemoteHandler* batch_handler() const;
  std::int64_t running_count() const { return in_slots_ - std::ssize(ahead_); }
  bool MaySend(const RemoteAttempt& next) const;
  void SendNext(std::uint64_t batch, std::int64_t& room, v1::WorkResponse& message);
  void SendBatch(std::int64_t& room, v1::WorkResponse& message);
  void SendPayloads(std::int64_t& room, v1::WorkResponse& message);

  WorkloadContext& context_;
  const std::string& worker_;
  const Post post_;
  std::int64_t slots_ = 0;
  std::int64_t most_ahead_ = 0;
  PrefetchLimit prefetch_;

  // An attempt goes through these three in turn.
  std::vector<AttemptRef> unrecorded_;
  std::deque<AttemptRef> unsent_;
  std::map<std::uint64_t, AttemptRef> sent_;  // By handle, until it is acknowledged.
  // Among those sent, in order: those that wait for a slot, and those whose payload is on its way.
  std::deque<AttemptRef> ahead_;
  std::deque<AttemptRef> uploading_;

  std::uint64_t last_handle_ = 0;
  std::int64_t in_slots_ = 0;  // Those sent that the worker has not ended.
  std::int64_t open_count_ = 0;
  std::int64_t unsettled_count_ = 0;
  std::int64_t completed_count_ = 0;
  std::int64_t slow_count_ = 0;  // Of the open ones. No task is sent to wait behind those.
  Deadline rests_until_;         // It gets no task before this.
  bool has_lone_attempt_ = false;
  bool is_batch_closed_ = false;
  bool has_stops_ = false;    // Some attempt is to stop, so each must be looked at.
  v1::WorkResponse notices_;  // The acknowledgements, cancels and recalls that are yet to be sent.
};

}  // namespace threadmill::service
