#include <fcntl.h>
#include <sys/stat.h>

#include <filesystem>
#include <system_error>

#include "service/base/fd.h"
#include "service/base/status.h"
#include "service/base/text.h"
#include "service/config/params.h"
#include "service/handlers/kinds.h"
#include "service/handlers/scratch_folder.h"

namespace threadmill::service {
namespace {

absl::Status WriteInput(const fs::path& path, std::string_view payload) {
  ASSIGN_OR_RETURN(const Fd file, Fd::Open(path, O_WRONLY | O_CREAT | O_EXCL));
  return WriteAll(file.get(), path, payload);
}

AttemptResult ReadOutput(const fs::path& folder, const std::string& name, std::int64_t limit) {
  // Without O_NONBLOCK, a FIFO in the file's place would hold this thread for ever.
  const absl::StatusOr<Fd> file = Fd::Open(folder / name, O_RDONLY | O_NONBLOCK);
  struct stat info = {};
  if (file.ok() && fstat(file->get(), &info) == 0 && S_ISREG(info.st_mode)) {
    if (info.st_size > limit) return OutputTooLarge(limit);
    absl::StatusOr<std::string> output = ReadAll(file->get(), name, limit);
    if (output.ok()) return {.output = *std::move(output)};
  }
  return Failed({FailureReason::kOutputMissing,
                 "the command succeeded but left no readable file " + Quoted(name)});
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

 private:
  absl::StatusOr<AttemptResult> TryRun(const Attempt& attempt) const {
    ASSIGN_OR_RETURN(CommandConfig command, params_.Expand(config_, attempt.params));
    command.program.environment["THREADMILL_TASK_ID"] = attempt.task_id;
    const bool has_input = !command.input_file.empty();
    const bool has_output = !command.output_file.empty();
    if (!has_input && !has_output)
      return RunProgram(command.program, attempt.payload, false, attempt);

    ASSIGN_OR_RETURN(const auto folder, ScratchFolder::Create());
    command.program.working_dir = folder->path();
    for (const std::string& name : {command.input_file, command.output_file}) {
      std::error_code ignored;  // Using the file will tell.
      fs::create_directories((folder->path() / name).parent_path(), ignored);
    }
    if (has_input)
      RETURN_IF_ERROR(WriteInput(folder->path() / command.input_file, attempt.payload));
    ASSIGN_OR_RETURN(
        AttemptResult result,
        RunProgram(command.program, has_input ? "" : attempt.payload, has_output, attempt));
    if (result.failure || !has_output) return result;
    return ReadOutput(folder->path(), command.output_file, attempt.output_limit);
  }

  const CommandConfig config_;
  const Params params_;
};

}  // namespace

std::unique_ptr<Handler> MakeCommandHandler(CommandConfig config, ParamConfigs params) {
  return std::make_unique<CommandHandler>(std::move(config), std::move(params));
}

}  // namespace threadmill::service
