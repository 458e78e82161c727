// Noticing that the configuration has changed.
#pragma once

#include <chrono>
#include <utility>

#include "service/config/load.h"
#include "service/config/sources.h"

namespace threadmill::service {

class ConfigWatcher {
 public:
  static constexpr std::chrono::seconds kPollInterval{1};

  explicit ConfigWatcher(ConfigInput input) : input_(std::move(input)) {}

  absl::StatusOr<Config> Load() {
    loaded_ = loaded_.Pipes();
    absl::StatusOr<Config> config = LoadConfig(input_, loaded_);
    last_seen_ = loaded_;
    verdict_ = config.status();
    return config;
  }

  // Whether the file, or one that it names, differs from what was loaded. It must have looked the
  // same at the previous poll, so that a file is not read while it is being written. Or whether a
  // mistake has been mended outside those files, as by installing a program.
  bool Poll() {
    const Sources previous = std::exchange(last_seen_, loaded_.Reread());
    if (last_seen_ != loaded_) return last_seen_ == previous;
    Sources unchanged = loaded_;
    return !verdict_.ok() && LoadConfig(input_, unchanged).status() != verdict_;
  }

  bool has_files() const { return !loaded_.empty(); }

 private:
  const ConfigInput input_;
  Sources loaded_;
  Sources last_seen_;
  absl::Status verdict_;
};

}  // namespace threadmill::service
