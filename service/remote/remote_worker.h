// One remote worker: its connection, if it has one, and its lease.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "service/handlers/worker/supervisor.h"
#include "service/model/token_bucket.h"
#include "service/remote/worker_link.h"
#include "service/remote/workload.h"

namespace threadmill::service {

// For its app's thread.
class RemoteWorker {
 public:
  enum class State : std::uint8_t {
    kAbsent,
    kPaused,  // It is connected, but has no slots or has not lately been heard from.
    kReady,
  };

  // It is not connected, and its lease has just begun. `wake` is for its `Offer`.
  RemoteWorker(std::string name, WorkloadContext& context, Workload::Post post,
               std::function<void()> wake);

  // Closes any earlier connection. At `close_at` the worker is asked to dial again.
  void Connect(std::shared_ptr<WorkerLink> link, const v1::Hello& hello,
               std::shared_ptr<const Declaration> declaration, Deadline close_at);
  // An error means that the worker must be dropped, and completes "the worker ...".
  absl::Status OnMessage(const v1::WorkRequest& message);
  void OnSent() { sending_since_ = kNever; }
  // It keeps the attempts that it was sent, until its lease ends.
  void Disconnect(const absl::Status& status);
  // For when the server itself has not been listening.
  void RenewLease();

  // Returns when it is next to be called.
  Deadline Advance();
  // Sends what there is to send, if the connection is ready for more.
  void Flush();

  const std::string& name() const { return name_; }
  const WorkerLink* link() const { return link_.get(); }
  std::int64_t connection_number() const { return connection_number_; }
  Deadline connected_at() const { return connected_at_; }
  // Null while it is not connected.
  const std::shared_ptr<const Declaration>& declaration() const { return declaration_; }
  State state() const;
  Deadline lease_end() const { return After(context_.lease, last_contact()); }
  WorkerFigures figures() const;
  Workload& workload() { return workload_; }

  RemoteSlots::Offer offer;  // The executor's lock guards it.
  // For its app.
  bool takes_tasks = false;          // It is ready, and within `max_size`.
  State chosen_in = State::kAbsent;  // Its state when that was decided.
  Deadline next_advance = kNever;
  Deadline next_take_over = kNever;

 private:
  // A worker that does not read counts as silent.
  Deadline last_contact() const { return std::min(last_heard_, sending_since_); }
  Deadline silent_at() const { return After(context_.lease / 3, last_contact()); }

  const std::string name_;
  WorkloadContext& context_;
  Workload workload_;
  Deadline last_heard_;
  std::int64_t connection_number_ = 0;

  // Of the current connection.
  std::shared_ptr<WorkerLink> link_;
  std::shared_ptr<const Declaration> declaration_;
  WorkerFigures figures_ = {};
  Deadline connected_at_;
  Deadline close_at_ = kNever;
  Deadline sending_since_ = kNever;
  bool owes_heartbeat_ = false;
  TokenBucket idle_messages_;
};

}  // namespace threadmill::service
