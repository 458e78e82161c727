// Confines a child process to its program's files and one scratch folder.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "service/config/config.h"
#include "service/config/sandbox/grants.h"
#include "service/handlers/process/landlock.h"

namespace threadmill::service {

// Says which of `config`'s sandboxes this kernel cannot enforce, if any.
absl::Status CheckSandboxSupport(const Config& config);

// For the message of a failure. If `program` is sandboxed, it adds that fact and the keys that
// widen the sandbox, since the program itself reports no more than "Permission denied".
std::string WithSandboxNote(const ProgramConfig& program, std::string message);

// Its rules are for the files that the paths led to when it was made. It must outlive the process
// that enters it. Not thread-safe.
class Sandbox {
 public:
  // `program` has a sandbox.
  static absl::StatusOr<Sandbox> Create(const ProgramConfig& program, std::string scratch_folder);

  const std::string& scratch_folder() const { return scratch_folder_; }

  // Lets the program open that file again, as it does through /dev/stdin.
  absl::Status AllowReading(const Fd& file);
  // Lets the process that enters read its own folder of /proc.
  void AllowProcSelf() { allows_proc_self_ = true; }

  // Whether it is as a new one would be: nothing has been added, and none of the program's files
  // and the configured paths has been replaced.
  bool IsUnchanged() const;

  // For the child, before `execve`: it only makes system calls. Returns false with `errno` set.
  bool Enter() const;
  // For the parent, once the child has entered.
  void OnEntered(pid_t child);

 private:
  Ruleset ruleset_;
  std::string scratch_folder_;
  std::vector<std::pair<std::string, FileId>> own_files_;
  // A file of /proc that nobody holds open is made anew, and a rule for it then no longer applies.
  std::vector<Fd> proc_files_;
  bool allows_network_ = false;
  bool allows_unix_sockets_ = false;
  bool allows_proc_self_ = false;
  bool has_added_file_ = false;
};

}  // namespace threadmill::service
