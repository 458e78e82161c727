// One attempt that a server has assigned to this worker, and what the server knows of it.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>

#include "service/base/spool.h"
#include "service/handlers/handler.h"
#include "threadmill/v1/worker.pb.h"

namespace threadmill::service::work {

// What the attempts of one worker share.
struct AttemptContext {
  const ServiceClock& clock;
  Spool& spool;
  bool takes_files;  // Whether a payload past 1 MiB goes to a file.
  // Called on any thread when there is something to report. It must not block.
  std::function<void()> on_news;
};

// The thread that runs it uses only `attempt()`. All the rest needs the lock of its `Ledger`.
class AssignedAttempt {
 public:
  AssignedAttempt(v1::Assignment assignment, const AttemptContext& context);
  AssignedAttempt(const AssignedAttempt&) = delete;
  AssignedAttempt& operator=(const AssignedAttempt&) = delete;

  const v1::Assignment& assignment() const { return assignment_; }

  // It blocks if the payload is in a file.
  absl::Status AddPayload(std::string bytes);
  bool has_whole_payload() const { return received_ >= assignment_.payload_size(); }

  void Start();
  // Valid from `Start` on.
  const Attempt& attempt() const { return *attempt_; }
  void Stop() { stop_.request_stop(); }
  // Before the fork is written as its output.
  void MarkAsFork() { forks_ = true; }

  // Only the first call of these two counts.
  void End(std::optional<Failure> failure, bool has_neighbours = false);
  void Return();
  bool is_waiting() const { return !attempt_ && !end_; }
  bool is_returned() const { return end_ && end_->end() == v1::ATTEMPT_END_RETURNED; }

  // After a Welcome: the server has this much, and needs the rest again.
  void Resume(const v1::KeptAttempt& kept);
  // After a Welcome that does not keep it: it is stopped, and only its end is reported.
  void Abandon();

  enum class News : std::uint8_t { kNone, kLogOrProgress, kOutputOrEnd };
  News CheckNews();
  // What the server lacks, with at most `room` bytes of output. It blocks if that is in a file.
  v1::Report TakeReport(std::int64_t room);

 private:
  void TakeOutput(std::int64_t room, v1::Report& report);
  void TakeLog(v1::Report& report);
  bool has_unsent_output() const;

  v1::Assignment assignment_;
  const AttemptContext& context_;
  std::int64_t received_ = 0;
  std::string payload_;
  std::shared_ptr<SpoolFile> payload_file_;
  const StringMap params_;
  const Limits limits_;
  std::stop_source stop_;
  TaskOutput output_;
  ChangeListener listener_;
  std::optional<Attempt> attempt_;
  Deadline start_time_;
  std::optional<v1::Report> end_;

  std::atomic<bool> may_have_news_ = false;
  bool forks_ = false;
  bool is_abandoned_ = false;
  std::int64_t sent_output_ = 0;
  std::int64_t sent_log_ = 0;  // An offset in `output_`'s log.
  // Added to an offset in `output_`'s log, it gives the server's. Bytes that were dropped lower it.
  std::int64_t log_shift_;
  std::optional<Progress> sent_progress_;
  bool has_sent_end_ = false;
};

}  // namespace threadmill::service::work
