#include "service/cli/map/output_folder.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <filesystem>
#include <map>

#include "absl/strings/cord.h"
#include "absl/strings/str_replace.h"
#include "re2/re2.h"
#include "service/base/text.h"

namespace threadmill::service {

namespace {

constexpr const char* kAboutNameKey = "threadmill-about-name";

using InodeId = std::pair<dev_t, ino_t>;

std::optional<InodeId> IdOf(const std::string& path) {
  struct stat file = {};
  if (stat(path.c_str(), &file) != 0) return std::nullopt;
  return InodeId(file.st_dev, file.st_ino);
}

absl::Status PathError(const std::string& path, int error) {
  absl::Status status = SystemError(path, error);
  if (error == ENAMETOOLONG || error == EISDIR || error == ENOTDIR || error == EEXIST ||
      error == EILSEQ || error == EINVAL) {
    status.SetPayload(kAboutNameKey, absl::Cord());
  }
  return status;
}

}  // namespace

bool IsAboutName(const absl::Status& error) { return error.GetPayload(kAboutNameKey).has_value(); }

absl::StatusOr<std::unique_ptr<Draft>> Draft::Create(std::string path) {
  static std::atomic<int> count = 0;
  std::error_code error;
  const std::filesystem::path folder = path.empty()
                                           ? std::filesystem::temp_directory_path(error)
                                           : std::filesystem::absolute(path, error).parent_path();
  if (!error) std::filesystem::create_directories(folder, error);
  auto draft = std::make_unique<Draft>();
  draft->path_ = std::move(path);
  if (error) return PathError(draft->what(), error.value());
  const std::string name = folder / absl::StrCat(".threadmill-", getpid(), "-", ++count);
  const bool is_named = !draft->path_.empty();
  const int fd = open(name.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, is_named ? 0666 : 0600);
  if (fd < 0) return PathError(draft->what(), errno);
  draft->file_ = *Fd::From(fd, name);
  if (is_named) {
    draft->draft_path_ = name;
  } else {
    unlink(name.c_str());
  }
  return draft;
}

Draft::~Draft() {
  if (!draft_path_.empty()) unlink(draft_path_.c_str());
}

absl::Status Draft::Clear() const {
  if (ftruncate(file_.get(), 0) != 0) return SystemError(what());
  lseek(file_.get(), 0, SEEK_SET);
  return absl::OkStatus();
}

absl::Status Draft::Publish() {
  if (rename(draft_path_.c_str(), path_.c_str()) != 0) return PathError(path_, errno);
  draft_path_.clear();
  return absl::OkStatus();
}

absl::StatusOr<std::optional<OutputFolder>> OutputFolder::Create(const MapFlags& flags) {
  if (!flags.out_dir && !flags.out_name) {
    if (flags.skip_existing) return Invalid("--skip-existing needs --out-dir or --out-name");
    return std::nullopt;
  }
  if (flags.suffix.find('/') != std::string::npos) {
    return Invalid("--suffix is ", Quoted(flags.suffix), "; it may not hold a /");
  }
  OutputFolder outputs;
  outputs.pattern_ = flags.out_name.value_or("{name}");
  outputs.suffix_ = flags.suffix;
  if (!RE2::FullMatch(outputs.pattern_, R"((?s)([^{}]|\{(dir|name|stem|ext)\})+)")) {
    return Invalid("--out-name is ", Quoted(outputs.pattern_),
                   "; write a path with {dir}, {name}, {stem} or {ext}, and no other braces");
  }
  if (!flags.out_dir) return outputs;
  outputs.folder_ = *flags.out_dir;
  std::error_code error;
  std::filesystem::create_directories(outputs.folder_, error);
  const std::string what = "--out-dir " + Quoted(outputs.folder_);
  if (error) return SystemError(what, error.value());
  if (access(outputs.folder_.c_str(), W_OK) != 0) return SystemError(what);
  return outputs;
}

std::string OutputFolder::NameFor(const std::string& input) const {
  const std::filesystem::path path = input;
  const std::string extension = path.extension();
  const std::string name = absl::StrReplaceAll(
      pattern_, {{"{dir}", path.has_parent_path() ? path.parent_path().string() : "."},
                 {"{name}", path.filename().string()},
                 {"{stem}", path.stem().string()},
                 {"{ext}", extension.empty() ? "" : extension.substr(1)}});
  return std::filesystem::path(name + suffix_).lexically_normal();
}

std::string OutputFolder::PathFor(const std::string& input) const {
  const std::filesystem::path name = NameFor(input);
  return folder_.empty() ? name : folder_ / name.relative_path();
}

absl::Status OutputFolder::Check(const std::vector<std::string>& inputs) const {
  std::map<std::optional<InodeId>, const std::string*> input_at;
  for (const std::string& input : inputs) input_at[IdOf(input)] = &input;
  std::map<std::string, const std::string*> writer_of;
  for (const std::string& input : inputs) {
    const std::string path = PathFor(input);
    if (!folder_.empty() && NameFor(input).starts_with("../")) {
      return Invalid(input, " would be written to ", path, ", which is outside --out-dir");
    }
    if (const auto [first, is_new] = writer_of.emplace(path, &input); !is_new) {
      return Invalid(*first->second, " and ", input, " would both be written to ", path,
                     "; keep them apart with --out-name '{dir}/{name}'");
    }
    if (const std::optional<InodeId> id = IdOf(path); id && input_at.contains(id)) {
      return Invalid("an output would replace the input ", *input_at[id],
                     "; choose another --out-dir, --out-name or --suffix");
    }
  }
  return absl::OkStatus();
}

}  // namespace threadmill::service
