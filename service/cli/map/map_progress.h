// What `map` says on standard error: a progress bar on a terminal, failures and a summary.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "service/cli/render/terminal.h"
#include "threadmill/duration.h"

namespace threadmill::service {

class MapProgress {
 public:
  MapProgress(bool quiet, bool reads_lines);

  void Succeeded() { ++succeeded_; }
  // `kind` groups it in the summary.
  void Failed(const std::string& kind, const std::string& message);
  // These two, unless it is quiet.
  void ShowLog(const std::string& log);
  void Note(const std::string& message);

  // Draws the bar if that is due.
  void Draw(std::optional<std::int64_t> total);
  Deadline next_draw() const { return next_draw_; }
  // Makes way for standard output, if that shares the terminal.
  void BeforeOutput();
  void Erase() { bar_.Erase(); }
  // A run that went well gets a summary only on a terminal.
  void Summarize(bool is_complete);

  std::int64_t succeeded() const { return succeeded_; }
  bool has_failures() const { return failed_ > 0; }

 private:
  Duration Elapsed() const { return Clock::now() - start_; }
  double Rate() const;

  const bool quiet_;
  const Deadline start_ = Clock::now();
  Deadline next_draw_ = kNever;
  ProgressBar bar_;
  std::int64_t succeeded_ = 0;
  std::int64_t failed_ = 0;
  std::map<std::string, std::int64_t> failures_by_kind_;
};

}  // namespace threadmill::service
