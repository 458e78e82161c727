#include "service/cli/map/file_tasks.h"

#include <fcntl.h>

#include <utility>

#include "service/model/task_output.h"

namespace threadmill::service {

FileTasks::~FileTasks() {
  for (Call& call : calls_) call.context.TryCancel();
}

void FileTasks::Start(std::int64_t index, std::string input, std::string output) {
  Call& call = calls_.emplace_back();
  call.ended.index = index;
  call.thread = std::jthread([this, &call, input = std::move(input), output = std::move(output)] {
    call.ended.result = Run(call, input, output);
    call.is_over = true;
    wake_up_.Set();
  });
}

absl::StatusOr<v1::SubmitResult> FileTasks::Run(Call& call, const std::string& input,
                                                const std::string& output) const {
  ASSIGN_OR_RETURN(const Fd file, Fd::Open(input, O_RDONLY));
  ASSIGN_OR_RETURN(call.ended.output, Draft::Create(output));
  TaskOutput log;
  const auto handle = [&log, &draft = *call.ended.output](const v1::TaskEvent& event) {
    log.AppendLog(event.log());
    if (!event.has_output()) return absl::OkStatus();
    if (event.output().offset() == 0) RETURN_IF_ERROR(draft.Clear());
    return draft.Write(event.output().data());
  };
  ASSIGN_OR_RETURN(v1::SubmitResult result,
                   CallRun(client_, call.context, request_, file.get(), input, handle));
  result.set_index(call.ended.index);
  if (result.has_task()) result.mutable_task()->set_log(log.ReadLog().bytes);
  return result;
}

std::vector<FileTasks::Ended> FileTasks::TakeEnded() {
  std::vector<Ended> ended;
  calls_.remove_if([&ended](Call& call) {
    if (!call.is_over) return false;
    ended.push_back(std::move(call.ended));
    return true;
  });
  return ended;
}

}  // namespace threadmill::service
