// One remote worker: it keeps a stream to some server open, and relays between that and its ledger.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "service/cli/work/dialer.h"
#include "service/cli/work/ledger.h"
#include "service/cli/work/options.h"
#include "service/cli/work/stream.h"

namespace threadmill::service::work {

// Attempts run on other threads and in other processes, so its heartbeats never wait for them.
class Worker {
 public:
  Worker(const Options& options, int index, ServiceClock& clock, Spool& spool);

  // Blocks until the worker has drained. An error means that its program could not load, that its
  // first Hello was refused, or that it leaves results that no server has acknowledged.
  absl::Status Run();

  // Any thread may call these. After `Abort`, the caller kills the children.
  void Drain();
  void Abort();

 private:
  // The state of one stream.
  struct Conversation {
    std::shared_ptr<const Code> code;  // As in its Hello. Null until that is sent.
    bool is_welcomed = false;
    bool is_half_closed = false;
    Deadline give_up_at;  // Unless the server says something before.
    Deadline next_heartbeat = kNever;
    Deadline next_quiet_request = {};
  };

  absl::Status StayConnected();
  // Tries each address until one welcomes the worker. It has a value if `Run` should return.
  std::optional<absl::Status> DialEach();
  // Returns why the stream ended, which is OK if the worker has left.
  grpc::Status Converse(const Endpoint& endpoint, Conversation& conversation);
  v1::WorkRequest MakeHello(const Code& code);
  void OnResponse(v1::WorkResponse response, const Endpoint& endpoint, Conversation& conversation);
  // Writes at most one message. Returns when to call it again.
  Deadline Send(Stream& stream, Conversation& conversation);

  bool has_finished() const { return is_draining_ && (is_aborted() || !ledger_.is_running()); }
  bool is_aborted() const { return abort_deadline_.load() != kNever; }
  // Until when a worker that has no server goes on looking for one.
  Deadline LeaveBy();
  absl::Status LeaveWithoutServer() const;

  const Options& options_;
  const int index_;
  ServiceClock& clock_;
  WakeableQueue queue_;
  Ledger ledger_;
  Dialer dialer_;
  std::string id_;
  std::int64_t connection_number_ = 0;
  std::int64_t welcomes_ = 0;
  std::optional<Duration> lease_;  // Set by the first Welcome.
  Duration longest_pause_;
  // Whether a server may think that the worker has started attempts which it has dropped.
  bool has_dropped_attempts_ = false;
  Deadline leave_by_ = kNever;
  std::atomic<bool> is_draining_ = false;
  std::atomic<Deadline> abort_deadline_ = kNever;
};

}  // namespace threadmill::service::work
