#include "service/config/sandbox/grants.h"

#include <fcntl.h>
#include <glob.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "service/base/status.h"
#include "service/base/text.h"
#include "service/config/sandbox/program_files.h"

namespace threadmill::service {
namespace {

namespace fs = std::filesystem;

// Patterns for `glob`. Neither /etc nor /usr is here whole, since servers keep secrets in both.
// Nor is /proc, which shows the command lines of other tasks.
constexpr std::array kSystemPaths = {
    "/{,usr/,usr/local/}{bin,sbin,lib,lib32,lib64,libexec,share}",
    "/etc/{ld.so.cache,ld.so.preload,localtime,timezone,locale.alias,os-release,mime.types,magic}",
    "/etc/{passwd,group,nsswitch.conf,hosts,host.conf,resolv.conf,gai.conf,services,protocols}",
    "/etc/{ssl,pki/tls}/{certs,openssl.cnf}",
    "/etc/{pki/ca-trust,crypto-policies,gnutls/config}",
    "/etc/{fonts,ghostscript,papersize,perl,ImageMagick-*,python3*,java-*}",
    "/var/{cache/fontconfig,lib/ghostscript}",
    "/dev/{zero,random,urandom}",
    "/proc/{cpuinfo,meminfo,stat,cgroups}",
    "/sys/{devices/system/cpu,devices/system/node,fs/cgroup,kernel/mm/transparent_hugepage}"};

std::vector<Grant> SystemGrants() {
  std::vector<Grant> grants = {{"/dev/null", Grant::Right::kWrite, Grant::Cause::kSystem}};
  for (const char* pattern : kSystemPaths) {
    glob_t found = {};
    glob(pattern, GLOB_BRACE, nullptr, &found);
    for (std::size_t i = 0; i < found.gl_pathc; ++i)
      grants.push_back({found.gl_pathv[i], Grant::Right::kRead, Grant::Cause::kSystem});
    globfree(&found);
  }
  return grants;
}

std::vector<Grant> ListGrants(const ProgramConfig& program) {
  std::vector<Grant> grants = SystemGrants();
  for (const std::string& path : program.sandbox->write)
    grants.push_back({path, Grant::Right::kWrite, Grant::Cause::kSetting});
  for (const std::string& path : program.sandbox->read)
    grants.push_back({path, Grant::Right::kRead, Grant::Cause::kSetting});
  for (Grant& grant : FindProgramFiles(program)) grants.push_back(std::move(grant));
  return grants;
}

// The file at `path` and the folders above it, as far as they exist.
std::set<FileId> FileAndAncestors(const fs::path& path) {
  std::error_code ignored;
  std::set<FileId> ids;
  fs::path partial;
  for (const fs::path& part : fs::weakly_canonical(path, ignored)) {
    if (const std::optional<FileId> id = FileId::Of(partial /= part)) ids.insert(*id);
  }
  return ids;
}

absl::Status RefuseExposure(const Grant& grant, const PrivatePath& exposed) {
  constexpr std::array kVerbs = {"list", "read", "write"};
  constexpr std::array kContents = {"the secrets in ", "the stored tasks in ",
                                    "other tasks' scratch folders in "};
  constexpr std::array kRemedies = {"move that file", "move data_dir", "move TMPDIR or spool_dir"};
  const auto kind = static_cast<std::size_t>(exposed.kind);
  const bool is_setting = grant.cause == Grant::Cause::kSetting;
  return Invalid("its sandbox could ", kVerbs.at(static_cast<std::size_t>(grant.right)), " ",
                 Printable(grant.path), is_setting ? "" : ", which its program needs",
                 ", and so reach ", kContents.at(kind), Printable(exposed.path), "; ",
                 is_setting ? "allow a narrower path, or " : "", kRemedies.at(kind));
}

absl::Status CheckHides(const std::vector<OpenGrant>& grants, const PrivatePath& hidden) {
  const std::set<FileId> holders = FileAndAncestors(hidden.path);
  // If the path is a symbolic link, whoever can write its folder can replace it.
  const std::set<FileId> link_holders = FileAndAncestors(fs::path(hidden.path).parent_path());
  const std::optional<FileId> data_dir =
      hidden.kind == PrivatePath::Kind::kDataDir ? FileId::Of(hidden.path) : std::nullopt;
  for (const OpenGrant& open : grants) {
    const Grant& grant = open.grant;
    if (grant.right == Grant::Right::kList && hidden.kind != PrivatePath::Kind::kScratchParent)
      continue;
    if (holders.contains(open.id) ||
        (grant.right == Grant::Right::kWrite && link_holders.contains(open.id)) ||
        (data_dir && grant.cause == Grant::Cause::kSetting &&
         FileAndAncestors(grant.path).contains(*data_dir))) {
      return RefuseExposure(grant, hidden);
    }
  }
  return absl::OkStatus();
}

}  // namespace

std::optional<FileId> FileId::Of(const std::string& path) {
  struct stat info = {};
  if (stat(path.c_str(), &info) != 0) return std::nullopt;
  return FileId{info.st_dev, info.st_ino};
}

absl::StatusOr<std::vector<OpenGrant>> OpenGrants(const ProgramConfig& program) {
  std::vector<OpenGrant> opened;
  std::set<std::pair<FileId, Grant::Right>> seen;
  for (Grant& grant : ListGrants(program)) {
    if (!FileId::Of(grant.path)) continue;
    ASSIGN_OR_RETURN(Fd fd, Fd::Open(grant.path, O_PATH));
    struct stat info = {};
    if (fstat(fd.get(), &info) != 0) return SystemError(grant.path);
    const FileId id = {info.st_dev, info.st_ino};
    if (seen.emplace(id, grant.right).second)
      opened.push_back({std::move(grant), std::move(fd), id, S_ISDIR(info.st_mode)});
  }
  for (const PrivatePath& hidden : *program.sandbox->private_paths)
    RETURN_IF_ERROR(CheckHides(opened, hidden));
  return opened;
}

}  // namespace threadmill::service
