#include "service/base/status.h"
#include "service/base/text.h"
#include "service/cli/commands.h"
#include "service/cli/console.h"
#include "service/config/load.h"

namespace threadmill::service {

Exit RunCheck(const std::string& file) {
  if (file.empty()) return Invalid("the file's name is empty");
  Sources sources;
  ASSIGN_OR_RETURN(const Config config, LoadConfig({.file = file}, sources));
  for (const std::string& warning : config.warnings) Say("warning: " + warning);
  RETURN_IF_ERROR(Print(absl::StrCat(file, " is valid; pools: ", JoinKeys(config.pools),
                                     "; handlers: ", JoinKeys(config.handlers), "\n")));
  return kExitSuccess;
}

}  // namespace threadmill::service
