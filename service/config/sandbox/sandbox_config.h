// What a sandboxed program may do beyond the defaults, and what it must never reach.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <tuple>
#include <vector>

namespace threadmill::service {

// A file or folder of the server's that no sandbox may include.
struct PrivatePath {
  enum class Kind : std::uint8_t {
    kSecretFile,
    kDataDir,
    kScratchParent,  // The folder in which scratch folders are made.
  };

  Kind kind;
  std::string path;  // Absolute.
};

struct SandboxConfig {
  // `private_paths` is left out, so that a new token file replaces no worker.
  bool operator==(const SandboxConfig& other) const {
    return std::tie(read, write, network, signals) ==
           std::tie(other.read, other.write, other.network, other.signals);
  }

  std::vector<std::string> read = {};  // These two are absolute.
  std::vector<std::string> write = {};
  bool network = false;
  bool signals = false;
  std::shared_ptr<const std::vector<PrivatePath>> private_paths =
      std::make_shared<const std::vector<PrivatePath>>();
};

}  // namespace threadmill::service
