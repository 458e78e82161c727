// `token new`.
#include <fcntl.h>

#include <filesystem>

#include "absl/strings/escaping.h"
#include "service/base/fd.h"
#include "service/base/text.h"
#include "service/cli/commands/commands.h"
#include "service/config/access.h"

namespace threadmill::service {

// One write appends the line, so a server that reloads meanwhile reads no half of it.
Exit RunTokenNew(const std::string& path) {
  std::string content;
  if (std::error_code ignored; std::filesystem::exists(path, ignored)) {
    ASSIGN_OR_RETURN(content, ReadFile(path, 4 * kMiB));
  }
  ASSIGN_OR_RETURN(const std::string token, MakeToken());
  const std::string line = absl::StrCat(content.empty() || content.ends_with('\n') ? "" : "\n",
                                        kDigestPrefix, absl::BytesToHexString(Sha256(token)), "\n");
  if (const absl::Status fits = ParseTokens(content + line).status(); !fits.ok())
    return Invalid("cannot add a token, since ", Quoted(path), " then ", fits.message());
  ASSIGN_OR_RETURN(const Fd file, Fd::Open(path, O_WRONLY | O_CREAT | O_APPEND));
  RETURN_IF_ERROR(WriteAll(file.get(), path, line));
  return Conclude(token + "\n");
}

}  // namespace threadmill::service
