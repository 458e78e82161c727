// Where an attempt of a command runs: its scratch folder, and its sandbox.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "service/base/mutex.h"
#include "service/handlers/process/sandbox.h"
#include "service/handlers/process/scratch_folder.h"
#include "threadmill/duration.h"

namespace threadmill::service {

struct Workspace {
  fs::path parent;  // Of the folder, as in `ScratchFolder::Create`.
  std::unique_ptr<ScratchFolder> folder;
  std::optional<Sandbox> sandbox = {};
  Deadline usable_until = {};
};

// Gives each attempt of one command an empty workspace. Making a folder and a sandbox takes as long
// as a small program runs, so a sandboxed workspace serves one attempt after another for a second.
// It holds at most one for each attempt that ran at the same time. Thread-safe.
class Workspaces {
 public:
  // `program` has no params filled in, so that no task can widen its own sandbox.
  explicit Workspaces(const ProgramConfig& program) : program_(program) {}

  absl::StatusOr<Workspace> Take(const fs::path& parent);
  // Call it on the thread that ran the program, once the program has ended.
  void Return(Workspace workspace);

 private:
  std::optional<Workspace> TakeIdle();

  const ProgramConfig& program_;
  Mutex mutex_;
  std::vector<Workspace> idle_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace threadmill::service
