// A file for each output of `map`, which appears whole or not at all.

#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "service/base/fd.h"
#include "service/cli/commands/commands.h"

namespace threadmill::service {

// An output that is being written. It is removed unless it is published.
class Draft {
 public:
  // Makes the folders that lead to `path`. With an empty one, the draft has no name.
  static absl::StatusOr<std::unique_ptr<Draft>> Create(std::string path);
  ~Draft();

  absl::Status Write(std::string_view bytes) const { return WriteAll(file_.get(), what(), bytes); }
  absl::Status Clear() const;
  absl::Status Publish();
  Fd TakeFile() { return std::move(file_); }

 private:
  std::string what() const { return path_.empty() ? "a temporary file" : path_; }

  std::string path_;
  std::string draft_path_;
  Fd file_;
};

// Whether an error from a `Draft` is about its name, so that other outputs may yet be written.
bool IsAboutName(const absl::Status& error);

class OutputFolder {
 public:
  // Nothing, unless the flags ask for files. It makes --out-dir.
  static absl::StatusOr<std::optional<OutputFolder>> Create(const MapFlags& flags);

  // Fails if two of the inputs would share an output file, or one would be replaced or lead out of
  // --out-dir.
  absl::Status Check(const std::vector<std::string>& inputs) const;

  std::string PathFor(const std::string& input) const;

 private:
  std::string NameFor(const std::string& input) const;

  std::string folder_;  // Empty if names are taken as they are.
  std::string pattern_;
  std::string suffix_;
};

}  // namespace threadmill::service
