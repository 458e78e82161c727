// Running a program once, to its end.
#include <array>
#include <csignal>
#include <memory>

#include "service/base/poll.h"
#include "service/base/status.h"
#include "service/handlers/handler.h"
#include "service/handlers/kinds.h"
#include "service/handlers/pipe.h"
#include "service/handlers/process.h"

namespace threadmill::service {

absl::StatusOr<AttemptResult> RunProgram(const ProgramConfig& program, std::string_view input,
                                         bool log_output, const Attempt& attempt) {
  ASSIGN_OR_RETURN(Pipe in, Pipe::ToChild());
  ASSIGN_OR_RETURN(Pipe out, Pipe::FromChild());
  ASSIGN_OR_RETURN(Pipe err, Pipe::FromChild());
  ASSIGN_OR_RETURN(const EventFd stop_event, EventFd::Create());
  const std::stop_callback on_stop(attempt.stop, [&stop_event] { stop_event.Set(); });
  const std::array stdio = {in.theirs.get(), (log_output ? err : out).theirs.get(),
                            err.theirs.get()};
  ASSIGN_OR_RETURN(const std::unique_ptr<Process> process, Process::Start(program, stdio));
  in.theirs = {};
  out.theirs = {};
  err.theirs = {};

  std::string output;
  const auto too_large = [&] { return std::ssize(output) > attempt.output_limit; };
  const auto collect = [&] {
    if (out.ours && !ReadSome(out.ours.get(), [&](auto bytes) { output += bytes; })) out.ours = {};
    if (err.ours && !ReadSome(err.ours.get(), [&](auto bytes) { attempt.log.Append(bytes); })) {
      err.ours = {};
    }
  };

  // The end is the child's exit, not end of file, which a grandchild could put off for ever.
  for (GracePeriod grace(attempt); !grace.over() && !too_large(); collect()) {
    if (in.ours && (!WriteSome(in.ours.get(), input) || input.empty())) in.ours = {};
    if (grace.Begin()) {
      process->SignalGroup(SIGTERM);
      process->SignalGroup(SIGCONT);  // A stopped process would not see it.
    }
    std::array fds = {Readable(process->exit_fd()), Writable(in.ours.get()),
                      Readable(out.ours.get()), Readable(err.ours.get()),
                      Readable(grace.begun() ? -1 : stop_event.fd())};
    Poll(fds, grace.block_until());
    if (fds[0].revents != 0) break;
  }
  const ExitStatus exit = process->End();
  collect();

  if (too_large()) return OutputTooLarge(attempt.output_limit);
  AttemptResult result = {.output = std::move(output)};
  if (exit.signalled || exit.code != 0) {
    result.failure = {.reason = exit.signalled ? FailureReason::kSignal : FailureReason::kExitCode,
                      .message = absl::StrCat(program.arguments.front(), " ", exit.ToString()),
                      .code = exit.code};
  }
  return result;
}

}  // namespace threadmill::service
