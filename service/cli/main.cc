#include <csignal>

#include "absl/synchronization/mutex.h"
#include "service/base/status.h"
#include "service/cli/commands/commands.h"
#include "service/cli/render/console.h"

int main(int argc, char** argv) {
  // Debian's abseil looks for deadlocks at every lock, gRPC's included, which triples its cost.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);

  std::signal(SIGXFSZ, SIG_IGN);  // A write past a file size limit is then an error like any other.
  namespace service = threadmill::service;
  const service::Exit exit = service::RunCommandLine({argv + 1, argv + argc});
  if (exit.ok()) return *exit;
  service::Say(service::MessageOf(exit.status()));
  return absl::IsUnavailable(exit.status()) ? service::kExitRefused : service::kExitBadUsage;
}
