// One run of `map`: from inputs, through the stream, to outputs.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>

#include "service/base/poll.h"
#include "service/cli/client.h"
#include "service/cli/map/file_tasks.h"
#include "service/cli/map/inputs.h"
#include "service/cli/map/map_progress.h"
#include "service/cli/map/outputs.h"
#include "service/cli/map/task_stream.h"
#include "service/cli/map/throttle.h"

namespace threadmill::service {

struct MapPlan {
  v1::SubmitRequest request;
  std::unique_ptr<Inputs> inputs;
  std::optional<OutputFolder> folder;
  std::int64_t jobs = 0;
  std::int64_t file_jobs = 0;  // How many of those may be large files.
  std::string pool;
  bool outlasts_restart = false;
  bool reads_lines = false;
  bool json = false;
  bool quiet = false;
};

class MapRun {
 public:
  MapRun(const Client& client, MapPlan plan, const EventFd& wake_up);

  // Returns early if `Interrupts` catches a signal.
  Exit Run();

 private:
  bool is_done() const { return payloads_.empty() && (plan_.inputs->has_ended() || !stop_.ok()); }

  bool is_stream_over() const;

  absl::Status RunUntilDone();
  absl::Status RunStream();
  absl::Status OnStreamEnded();
  // Returns whether the input waits for the next server. If not, it may reword the result.
  bool KeepForRestart(v1::SubmitResult& result, bool is_large);
  absl::Status Reconnect();
  absl::Status AwaitStored(std::int64_t index, const std::string& task_id);
  absl::Status SendInputs();
  void Send(std::int64_t index);
  absl::Status OnFileEnded(FileTasks::Ended ended);
  // `draft` has the output of a large file.
  absl::Status OnResult(v1::SubmitResult& result, std::unique_ptr<Draft> draft = nullptr);
  void Report(const v1::SubmitResult& result);
  absl::Status Deliver(v1::SubmitResult& result, std::unique_ptr<Draft> draft = nullptr);
  absl::Status WriteFile(v1::SubmitResult& result, std::unique_ptr<Draft> draft);
  std::string OutputPath(std::int64_t index) const;
  void SayInterrupted() const;
  void Wait();

  const Client& client_;
  MapPlan plan_;
  const EventFd& wake_up_;
  std::unique_ptr<TaskStream> stream_;
  FileTasks file_tasks_;
  Throttle throttle_;
  OrderedOutput output_;
  MapProgress progress_;

  std::int64_t next_index_ = 0;
  // Of the tasks that have no result yet, in case they are refused. A large file has none.
  std::map<std::int64_t, std::optional<std::string>> payloads_;
  std::int64_t payload_bytes_ = 0;
  std::set<std::int64_t> to_send_;
  std::map<std::int64_t, int> spool_refusals_;
  bool has_backed_off_ = false;
  // A refusal that every further task would meet. Those already admitted still finish.
  absl::Status stop_;
  // Set from when the server is seen to go away until it is back. Nothing is sent meanwhile.
  absl::Status outage_;
  std::map<std::int64_t, std::string> left_stored_;  // The ids of the tasks that it still has.
};

}  // namespace threadmill::service
