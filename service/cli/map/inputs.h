// Where `map` gets its payloads: files, or the lines of standard input.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace threadmill::service {

// No member blocks, so a slow producer holds up neither results nor Ctrl-C. Indexes start at 0.
// The names in a file, or in standard input for "-", without those of folders. It blocks.
absl::StatusOr<std::vector<std::string>> ReadFileList(const std::string& path, bool null_separated);

class Inputs {
 public:
  // Fails if any of them is not there to be read.
  static absl::Status CheckFiles(const std::vector<std::string>& paths);
  static std::unique_ptr<Inputs> FromFiles(std::vector<std::string> paths);
  // A line ends at LF or CRLF, or with the input. A leading byte order mark is dropped.
  static absl::StatusOr<std::unique_ptr<Inputs>> FromLines();

  virtual ~Inputs() = default;

  // Reads what has arrived, a few MiB or one input ahead at most.
  virtual absl::Status ReadAhead() = 0;
  // What `ReadAhead` is waiting for, or -1.
  virtual int fd() const = 0;
  // The next payload, if it is whole. An error concerns that input alone. It is OUT_OF_RANGE for a
  // file that should be streamed instead.
  virtual std::optional<absl::StatusOr<std::string>> Take() = 0;
  // Whether `Label` is the path of a file that can be read again.
  virtual bool IsRegularFile(std::int64_t /*index*/) const { return false; }
  virtual bool has_ended() const = 0;

  // How many there are in all, if that is known or can be estimated.
  virtual std::optional<std::int64_t> total() const = 0;
  // For messages: a path, or "line 7".
  virtual std::string Label(std::int64_t index) const = 0;
  // For naming its output file: a path, or "7".
  virtual std::string FileName(std::int64_t index) const = 0;
};

}  // namespace threadmill::service
