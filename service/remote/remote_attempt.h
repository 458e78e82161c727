// An attempt that one remote worker has, or is about to be sent.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <stop_token>
#include <string>

#include "service/execution/slot_attempt.h"
#include "threadmill/v1/worker.pb.h"

namespace threadmill::service {

// It ends on each side in its own time. The server may end it first, as when the worker is slow to
// stop; its slot is taken until the worker has ended it too. For its app's thread.
class RemoteAttempt {
 public:
  // `on_stop` is called, on any thread, when the attempt is asked to stop.
  RemoteAttempt(SlotAttempt slot, std::function<void()> on_stop);
  // For one that the worker has, and that counts for nothing.
  explicit RemoteAttempt(const v1::HeldAttempt& held)
      : is_settled(true), task_id_(held.task_id()), stamp_(held.stamp()) {}

  bool Is(const v1::HeldAttempt& held) const {
    return held.task_id() == task_id_ && held.stamp() == stamp_ &&
           held.handle() != withdrawn_handle_;
  }
  const std::string& task_id() const { return task_id_; }

  // Whether the server has yet to end it. The methods below are only for such an attempt.
  bool is_open() const { return slot_.has_value(); }
  const SlotAttempt& slot() const { return *slot_; }
  const Attempt& attempt() const { return *slot_->attempt(); }
  std::int64_t payload_size() const;
  // Whether it was asked to stop, or has failed although the worker goes on.
  bool must_stop() const { return failure_ || attempt().stop.stop_requested(); }

  // Starts its time-out, once.
  void StartClock();
  // Each takes at most `most` bytes of the payload, and returns how many.
  std::int64_t Assign(std::int64_t most, v1::Assignment& assignment);
  std::int64_t NextPiece(std::int64_t most, std::string& piece);
  bool has_unsent_payload() const { return !must_stop() && payload_sent_ < payload_size(); }

  // Takes the output, the log and the progress.
  void Update(const v1::Report& report);
  // How much of the output has come, which may be a fork.
  std::int64_t received_size() const {
    return fork_ ? std::ssize(*fork_) : attempt().output.size();
  }
  // For a worker that died with it and others: the attempt is to begin afresh, by itself.
  void Withdraw(const Failure& loss);
  // The caller must complete what this returns.
  SlotAttempt End(AttemptResult result);

  std::uint64_t handle = 0;  // 0 until it is sent.
  Deadline taken_at;
  Deadline give_up_at = kNever;  // Once the worker has been told to stop it.
  bool is_slow = false;          // Its handler was not known to be quick.
  bool is_ahead = false;         // It is thought to wait for a slot.
  bool is_alone = false;         // The worker must hold nothing beside it.
  bool is_recalled = false;
  bool has_worker_ended = false;
  bool is_settled = false;  // The server has ended it, and no crash can undo that.

 private:
  std::optional<Failure> AddToFork(const std::string& piece);

  std::optional<SlotAttempt> slot_;
  const std::string task_id_;
  const std::int64_t stamp_;
  std::optional<std::stop_callback<std::function<void()>>> on_stop_;
  std::optional<std::uint64_t> withdrawn_handle_;
  std::int64_t payload_sent_ = 0;
  bool has_started_clock_ = false;
  std::optional<Failure> failure_;  // It fails with this, whatever the worker reports.
  std::optional<std::string> fork_;
};

}  // namespace threadmill::service
