// From a YAML file and flags to validated settings.
#pragma once

#include <string>
#include <vector>

#include "service/config/config.h"
#include "service/config/sources.h"

namespace threadmill::service {

// A flag's value, which takes the place of whatever the file has at `path`.
struct Override {
  std::string flag;
  std::vector<std::string> path;
  std::string value;
};

struct ConfigInput {
  std::string file = {};  // None if empty.
  std::vector<Override> overrides = {};
  // If not empty, the `default` handler.
  std::vector<std::string> program = {};
  bool program_is_worker = false;
  std::string app = {};  // If not empty, the value of `--app`.
};

// The folder that holds this user's default `data_dir`s.
std::string DefaultDataRoot();

// An error is INVALID_ARGUMENT, and names the file, the line, the key and what is allowed.
// `sources` receives every file that was read, also on failure.
absl::StatusOr<Config> LoadConfig(const ConfigInput& input, Sources& sources,
                                  const Declarations& declarations = {});

}  // namespace threadmill::service
