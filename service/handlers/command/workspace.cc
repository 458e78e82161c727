#include "service/handlers/command/workspace.h"

#include <utility>

#include "service/base/status.h"
#include "service/handlers/process/process_tree.h"

namespace threadmill::service {
namespace {

// A longer life would save no more time, and a sandbox lacks the system's files that are newer.
constexpr std::chrono::seconds kWorkspaceLife(1);

}  // namespace

absl::StatusOr<Workspace> Workspaces::Take(const fs::path& parent) {
  while (std::optional<Workspace> idle = TakeIdle()) {
    if (Clock::now() < idle->usable_until && idle->parent == parent && idle->sandbox->IsUnchanged())
      return *std::move(idle);
  }
  ASSIGN_OR_RETURN(std::unique_ptr<ScratchFolder> folder, ScratchFolder::Create(parent));
  Workspace workspace = {parent, std::move(folder)};
  if (!program_.sandbox) return workspace;
  ASSIGN_OR_RETURN(workspace.sandbox, Sandbox::Create(program_, workspace.folder->path()));
  workspace.usable_until = After(kWorkspaceLife);
  return workspace;
}

void Workspaces::Return(Workspace workspace) {
  // A process that outlived its attempt could read the next attempt's files.
  if (Clock::now() >= workspace.usable_until || MayHaveStrayProcesses() ||
      !workspace.folder->Clear()) {
    return;
  }
  const Lock lock(mutex_);
  idle_.push_back(std::move(workspace));
}

std::optional<Workspace> Workspaces::TakeIdle() {
  const Lock lock(mutex_);
  if (idle_.empty()) return std::nullopt;
  Workspace last = std::move(idle_.back());
  idle_.pop_back();
  return last;
}

}  // namespace threadmill::service
