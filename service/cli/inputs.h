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
class Inputs {
 public:
  // Fails if any of them is not there to be read.
  static absl::StatusOr<std::unique_ptr<Inputs>> FromFiles(std::vector<std::string> paths);
  // A line ends at LF or CRLF, or with the input. A leading byte order mark is dropped.
  static absl::StatusOr<std::unique_ptr<Inputs>> FromLines();

  virtual ~Inputs() = default;

  // Reads what has arrived, a few MiB or one input ahead at most.
  virtual absl::Status ReadAhead() = 0;
  // What `ReadAhead` is waiting for, or -1.
  virtual int fd() const = 0;
  // The next payload, if it is whole. An error concerns that input alone.
  virtual std::optional<absl::StatusOr<std::string>> Take() = 0;
  virtual bool has_ended() const = 0;

  // How many there are in all, if that is known or can be estimated.
  virtual std::optional<std::int64_t> total() const = 0;
  // For messages: a path, or "line 7".
  virtual std::string Label(std::int64_t index) const = 0;
  // For its output file: a path's last part, or "7".
  virtual std::string FileName(std::int64_t index) const = 0;
};

}  // namespace threadmill::service
