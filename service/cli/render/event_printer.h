// Shows a task as it runs: its output on standard output, its log and progress on standard error.

#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "service/cli/client.h"
#include "service/cli/render/terminal.h"

namespace threadmill::service {

class EventPrinter {
 public:
  EventPrinter();

  // An error if the output starts again and cannot be taken back, as from a pipe.
  absl::Status Show(const v1::TaskEvent& event);

  // Prints what it has held back. Unless the task succeeded, a file gets no output.
  absl::Status Close(bool succeeded);

 private:
  absl::Status ShowOutput(const v1::OutputChunk& chunk);
  absl::Status TakeBackOutput();
  void ShowLog(const std::string& bytes);

  const bool to_terminal_;
  const bool can_draw_;
  std::optional<std::int64_t> file_start_;  // If standard output is a regular file.
  std::int64_t written_ = 0;
  std::string partial_character_;
  bool is_mid_line_ = false;  // On the terminal.
  std::string partial_log_;
  std::optional<v1::Progress> progress_;
  ProgressBar bar_;
};

}  // namespace threadmill::service
