// `backup`.
#include "service/backends/local/journal/backup.h"

#include "service/cli/commands/commands.h"
#include "service/cli/render/console.h"

namespace threadmill::service {

Exit RunBackup(const BackupFlags& flags) {
  std::string folder = flags.data_dir;
  if (!flags.config.empty()) {
    Sources sources;
    ASSIGN_OR_RETURN(const Config config, LoadConfig({.file = flags.config}, sources));
    if (config.data_dir.empty())
      return Invalid(flags.config, " has no data_dir, so it stores nothing");
    folder = config.data_dir;
  }
  if (folder.empty())
    return Invalid("name the folder with --data-dir or --config; the server logs it as it starts");
  const absl::StatusOr<std::int64_t> tasks = journal::Backup(folder, flags.destination);
  if (!tasks.ok()) return Invalid(tasks.status().message());
  return Conclude(absl::StrCat("copied ", *tasks, *tasks == 1 ? " task" : " tasks", " from ",
                               folder, " to ", flags.destination, "\n"));
}

}  // namespace threadmill::service
