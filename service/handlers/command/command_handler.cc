#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <filesystem>
#include <set>
#include <system_error>

#include "absl/strings/str_join.h"
#include "re2/re2.h"
#include "service/base/fd.h"
#include "service/base/status.h"
#include "service/base/text.h"
#include "service/config/params.h"
#include "service/handlers/command/run_program.h"
#include "service/handlers/command/workspace.h"
#include "service/handlers/kinds.h"

namespace threadmill::service {
namespace {

constexpr std::size_t kMostListedFiles = 10;

absl::Status WriteInput(const fs::path& path, const Attempt& attempt) {
  ASSIGN_OR_RETURN(const Fd file, Fd::Open(path, O_WRONLY | O_CREAT | O_EXCL));
  const SpoolFile* const source = attempt.payload_file;
  if (source == nullptr) return WriteAll(file.get(), path, attempt.payload);
  for (std::int64_t at = 0; at < source->size() && !attempt.stop.stop_requested(); at += kMiB) {
    ASSIGN_OR_RETURN(const std::string piece, source->Read(at, kMiB));
    RETURN_IF_ERROR(WriteAll(file.get(), path, piece));
  }
  return absl::OkStatus();
}

absl::Status PrepareFiles(const fs::path& folder, CommandConfig& command, const Attempt& attempt) {
  command.program.working_dir = folder;
  for (const std::string& name : {command.input_file, command.output_file}) {
    std::error_code ignored;  // Using the file will tell.
    fs::create_directories((folder / name).parent_path(), ignored);
  }
  if (command.input_file.empty()) return absl::OkStatus();
  return WriteInput(folder / command.input_file, attempt);
}

absl::StatusOr<Fd> OpenOutput(const fs::path& folder, const CommandConfig& command) {
  // Without O_NONBLOCK, a FIFO in the file's place would hold this thread for ever.
  constexpr int kFlags = O_RDONLY | O_NONBLOCK | O_CLOEXEC;
  if (!command.program.sandbox) return Fd::Open(folder / command.output_file, kFlags);
  // A symbolic link must not have the server read what the program itself may not.
  ASSIGN_OR_RETURN(const Fd base, Fd::Open(folder, O_PATH | O_DIRECTORY));
  const open_how how = {.flags = kFlags, .mode = 0, .resolve = RESOLVE_BENEATH};
  return Fd::From(syscall(SYS_openat2, base.get(), command.output_file.c_str(), &how, sizeof(how)),
                  command.output_file);
}

AttemptResult OutputMissing(const fs::path& folder, const CommandConfig& command) {
  std::set<std::string> names;
  std::error_code error;
  for (fs::recursive_directory_iterator entry(folder, error), end;
       entry != end && names.size() <= kMostListedFiles; entry.increment(error)) {
    const fs::path name = entry->path().lexically_relative(folder);
    if (fs::is_regular_file(entry->symlink_status(error)) && name != command.input_file)
      names.insert(Quoted(name.string()));
  }
  return Failed(
      {FailureReason::kOutputMissing,
       absl::StrCat("the command succeeded but left no readable file ", Quoted(command.output_file),
                    "; it wrote ", names.empty() ? "none" : absl::StrJoin(names, ", "),
                    names.size() > kMostListedFiles ? " and perhaps more" : "")});
}

AttemptResult ReadOutput(const fs::path& folder, const CommandConfig& command,
                         const Attempt& attempt) {
  const absl::StatusOr<Fd> file = OpenOutput(folder, command);
  struct stat info = {};
  if (!file.ok() || fstat(file->get(), &info) != 0 || !S_ISREG(info.st_mode)) {
    return OutputMissing(folder, command);
  }
  std::string piece(std::min<std::int64_t>(info.st_size + 1, kMiB), '\0');
  while (!attempt.stop.stop_requested()) {
    const ssize_t count = read(file->get(), piece.data(), piece.size());
    if (count < 0) return OutputMissing(folder, command);
    if (count == 0) break;
    if (auto full = attempt.Write(std::string_view(piece).substr(0, count))) return Failed(*full);
  }
  return {};
}

class CommandHandler final : public Handler {
 public:
  CommandHandler(CommandConfig config, ParamConfigs params)
      : config_(std::move(config)), params_(std::move(params)) {}

  absl::Status Check(std::string_view /*payload*/, const StringMap& params) const override {
    return params.empty() ? absl::OkStatus() : params_.Expand(config_, params).status();
  }

  AttemptResult Run(const Attempt& attempt) override {
    attempt.on_start();
    absl::StatusOr<AttemptResult> result = TryRun(attempt);
    return result.ok() ? *std::move(result) : StartFailed(result.status());
  }

  bool takes_files() const override { return true; }

 private:
  absl::StatusOr<AttemptResult> TryRun(const Attempt& attempt) {
    ASSIGN_OR_RETURN(CommandConfig command, params_.Expand(config_, attempt.params));
    command.program.environment["THREADMILL_TASK_ID"] = attempt.task_id;
    if (!attempt.client.empty()) command.program.environment["THREADMILL_CLIENT"] = attempt.client;
    if (!attempt.content_type.empty())
      command.program.environment["THREADMILL_CONTENT_TYPE"] = attempt.content_type;
    if (!attempt.traceparent.empty())
      command.program.environment["TRACEPARENT"] = attempt.traceparent;
    if (!command.has_files() && !command.program.sandbox)
      return RunProgram(command, progress_pattern_, attempt, /*sandbox=*/nullptr);

    ASSIGN_OR_RETURN(Workspace workspace,
                     workspaces_.Take(attempt.spool != nullptr ? attempt.spool->folder() : ""));
    absl::StatusOr<AttemptResult> result = RunIn(workspace, command, attempt);
    workspaces_.Return(std::move(workspace));
    return result;
  }

  absl::StatusOr<AttemptResult> RunIn(Workspace& workspace, CommandConfig& command,
                                      const Attempt& attempt) const {
    const fs::path& folder = workspace.folder->path();
    if (command.has_files()) RETURN_IF_ERROR(PrepareFiles(folder, command, attempt));
    if (attempt.stop.stop_requested()) return Stopped();
    ASSIGN_OR_RETURN(AttemptResult result,
                     RunProgram(command, progress_pattern_, attempt,
                                workspace.sandbox ? &*workspace.sandbox : nullptr));
    if (result.failure || command.output_file.empty()) return result;
    return ReadOutput(folder, command, attempt);
  }

  const CommandConfig config_;
  const Params params_;
  const RE2 progress_pattern_{config_.progress_pattern};
  Workspaces workspaces_{config_.program};
};

}  // namespace

std::unique_ptr<Handler> MakeCommandHandler(CommandConfig config, ParamConfigs params) {
  return std::make_unique<CommandHandler>(std::move(config), std::move(params));
}

}  // namespace threadmill::service
