// For `--reload`: noticing that the source files of the apps have changed.
#pragma once

#include <chrono>
#include <cstddef>
#include <vector>

#include "service/config/config.h"

namespace threadmill::service {

// It looks at each app's script, and at the Python, JavaScript and TypeScript files below its
// working folder. It leaves out hidden files and installed libraries.
class SourceWatcher {
 public:
  static constexpr std::chrono::milliseconds kPollInterval{200};
  // Of the files and folders below one app's folder. Those past it are not watched.
  static constexpr int kMostEntries = 50'000;

  explicit SourceWatcher(const Config& config);

  // Whether the files differ from when it last said so. They must have looked the same at the
  // previous poll, so that no file is loaded while it is being written.
  bool Poll();

 private:
  std::size_t Stamp();

  std::vector<ProgramConfig> programs_;
  bool has_warned_ = false;
  std::size_t reported_ = 0;
  std::size_t last_seen_ = 0;
};

}  // namespace threadmill::service
