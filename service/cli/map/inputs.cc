#include "service/cli/map/inputs.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "service/base/poll.h"
#include "service/base/status.h"
#include "service/cli/commands/commands.h"

namespace threadmill::service {
namespace {

constexpr std::int64_t kLargestUnstreamed = 16 * kMiB;

enum class Arrived : std::uint8_t { kNothing, kBytes, kEnd };

// Appends one read's worth, without blocking.
absl::StatusOr<Arrived> ReadAvailable(int fd, const std::string& what, std::string& bytes) {
  pollfd input = Readable(fd);
  if (poll(&input, 1, 0) <= 0) return Arrived::kNothing;
  std::array<char, 65536> buffer;
  const ssize_t count = read(fd, buffer.data(), buffer.size());
  if (count < 0 && (errno == EAGAIN || errno == EINTR)) return Arrived::kNothing;
  if (count < 0) return SystemError(what);
  bytes.append(buffer.data(), count);
  return count == 0 ? Arrived::kEnd : Arrived::kBytes;
}

class Files final : public Inputs {
 public:
  explicit Files(std::vector<std::string> paths) : paths_(std::move(paths)) {}

  absl::Status ReadAhead() override {
    if (whole_ || has_ended()) return absl::OkStatus();
    const absl::StatusOr<Arrived> arrived = ReadFile();
    if (arrived.ok() && *arrived == Arrived::kNothing) return absl::OkStatus();
    whole_ = std::exchange(bytes_, {});
    if (!arrived.ok()) whole_ = arrived.status();
    file_ = {};
    return absl::OkStatus();
  }

  int fd() const override { return file_.get(); }

  std::optional<absl::StatusOr<std::string>> Take() override {
    if (whole_) ++next_;
    return std::exchange(whole_, std::nullopt);
  }

  bool has_ended() const override { return next_ == paths_.size(); }
  std::optional<std::int64_t> total() const override { return paths_.size(); }
  std::string Label(std::int64_t index) const override { return paths_[index]; }
  std::string FileName(std::int64_t index) const override { return paths_[index]; }
  bool IsRegularFile(std::int64_t index) const override {
    std::error_code ignored;
    return std::filesystem::is_regular_file(paths_[index], ignored);
  }

 private:
  absl::StatusOr<Arrived> ReadFile() {
    if (!file_) {
      ASSIGN_OR_RETURN(file_, Fd::Open(paths_[next_], O_RDONLY | O_NONBLOCK));
      struct stat info = {};
      fstat(file_.get(), &info);
      if (info.st_size > kLargestUnstreamed) return absl::OutOfRangeError("");
    }
    while (std::ssize(bytes_) <= kLargestPayload) {
      ASSIGN_OR_RETURN(const Arrived arrived, ReadAvailable(file_.get(), paths_[next_], bytes_));
      if (arrived != Arrived::kBytes) return arrived;
    }
    return Invalid("it is larger than ", kLargestPayload, " bytes");
  }

  const std::vector<std::string> paths_;
  std::size_t next_ = 0;
  Fd file_;
  std::string bytes_;
  std::optional<absl::StatusOr<std::string>> whole_;
};

class Lines final : public Inputs {
 public:
  Lines() {
    struct stat input = {};
    if (fstat(STDIN_FILENO, &input) == 0 && S_ISREG(input.st_mode)) {
      size_ = input.st_size - lseek(STDIN_FILENO, 0, SEEK_CUR);
    }
  }

  absl::Status ReadAhead() override {
    while (fd() >= 0) {
      if (start_ > kAhead) buffer_.erase(0, std::exchange(start_, 0));
      const auto before = std::ssize(buffer_);
      ASSIGN_OR_RETURN(const Arrived arrived, ReadAvailable(fd(), "standard input", buffer_));
      if (arrived == Arrived::kNothing) break;
      at_end_ = arrived == Arrived::kEnd;
      bytes_read_ += std::ssize(buffer_) - before;
      if (at_end_ && buffer_.size() > start_ && !buffer_.ends_with('\n')) buffer_ += '\n';
      lines_read_ += std::count(buffer_.begin() + before, buffer_.end(), '\n');
      if (lines_taken_ == 0) RETURN_IF_ERROR(CheckMark());
      if (std::cmp_greater(buffer_.size() - start_, kLargestPayload)) {
        return Invalid(Label(lines_taken_), " is longer than ", kLargestPayload, " bytes");
      }
    }
    return absl::OkStatus();
  }

  int fd() const override {
    const bool has_plenty = lines_read_ > lines_taken_ && buffer_.size() - start_ >= kAhead;
    return at_end_ || has_plenty ? -1 : STDIN_FILENO;
  }

  std::optional<absl::StatusOr<std::string>> Take() override {
    if (lines_taken_ == lines_read_) return std::nullopt;
    std::string line = buffer_.substr(start_, buffer_.find('\n', start_) - start_);
    start_ += line.size() + 1;
    ++lines_taken_;
    if (line.ends_with('\r')) line.pop_back();
    return line;
  }

  bool has_ended() const override { return at_end_ && lines_taken_ == lines_read_; }

  std::optional<std::int64_t> total() const override {
    if (at_end_) return lines_read_;
    if (bytes_read_ == 0 || size_ < bytes_read_) return std::nullopt;
    const double share = static_cast<double>(bytes_read_) / static_cast<double>(size_);
    return static_cast<std::int64_t>(static_cast<double>(lines_read_) / share);
  }

  std::string Label(std::int64_t index) const override { return "line " + FileName(index); }
  std::string FileName(std::int64_t index) const override { return std::to_string(index + 1); }

 private:
  // Reading ahead finds the end of most pipes early, which gives the progress bar its total.
  static constexpr std::size_t kAhead = 4 * kMiB;

  absl::Status CheckMark() {
    if (buffer_.starts_with("\xEF\xBB\xBF")) start_ = 3;
    if (buffer_.starts_with("\xFF\xFE") || buffer_.starts_with("\xFE\xFF")) {
      return Invalid("standard input is UTF-16; convert it with: iconv -f UTF-16 -t UTF-8");
    }
    return absl::OkStatus();
  }

  std::string buffer_;
  std::size_t start_ = 0;  // Of the next line.
  bool at_end_ = false;
  std::int64_t size_ = 0;  // 0 if unknown.
  std::int64_t bytes_read_ = 0;
  std::int64_t lines_read_ = 0;
  std::int64_t lines_taken_ = 0;
};

}  // namespace

absl::StatusOr<std::vector<std::string>> ReadFileList(const std::string& path,
                                                      bool null_separated) {
  ASSIGN_OR_RETURN(const std::string list, path == "-"
                                               ? ReadAll(STDIN_FILENO, "standard input", kGiB)
                                               : ReadFile(path, kGiB));
  if (!null_separated && absl::StrContains(list, '\0')) {
    return Invalid("--files-from has a NUL; add -0 if NULs end its names, or save it as UTF-8");
  }
  std::vector<std::string> names;
  for (absl::string_view name :
       absl::StrSplit(absl::StripPrefix(list, "\xEF\xBB\xBF"), null_separated ? '\0' : '\n')) {
    if (!null_separated) absl::ConsumeSuffix(&name, "\r");
    std::error_code ignored;
    if (name.empty() || std::filesystem::is_directory(std::string(name), ignored)) continue;
    names.emplace_back(name);
  }
  return names;
}

absl::Status Inputs::CheckFiles(const std::vector<std::string>& paths) {
  for (const std::string& path : paths) {
    struct stat file = {};
    if (stat(path.c_str(), &file) != 0 || access(path.c_str(), R_OK) != 0) return SystemError(path);
    if (S_ISDIR(file.st_mode)) return SystemError(path, EISDIR);
  }
  return absl::OkStatus();
}

std::unique_ptr<Inputs> Inputs::FromFiles(std::vector<std::string> paths) {
  return std::make_unique<Files>(std::move(paths));
}

absl::StatusOr<std::unique_ptr<Inputs>> Inputs::FromLines() {
  // If it was closed, a library has taken its number. Nothing inherited is close-on-exec.
  if (fcntl(STDIN_FILENO, F_GETFD) != 0) return SystemError("standard input", EBADF);
  return std::make_unique<Lines>();
}

}  // namespace threadmill::service
