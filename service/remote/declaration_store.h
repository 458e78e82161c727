// Where the declarations of remote apps are kept, so that they outlast workers and servers.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "service/base/clock.h"

namespace threadmill::service {

// One version of an app.
struct StoredDeclaration {
  std::string digest;
  std::string text;
  Duration idle;  // Since it was last saved.
};

// For one thread at a time. Its methods may block.
class DeclarationStore {
 public:
  virtual ~DeclarationStore() = default;

  // Adds a version, or notes that a worker with it is still connected.
  virtual absl::Status Save(const std::string& app, const std::string& digest,
                            const std::string& text) = 0;
  virtual absl::Status Delete(const std::string& app, const std::string& digest) = 0;
  // In the order in which they were added. It may leave out the texts of the `known` digests.
  virtual absl::StatusOr<std::vector<StoredDeclaration>> Read(
      const std::string& app, std::span<const std::string> known) = 0;
};

// For local pools: a file in `data_dir`, or only memory if that is empty. Idle times begin anew
// with each process.
std::unique_ptr<DeclarationStore> OpenDeclarationFile(const std::string& data_dir,
                                                      const ServiceClock& clock);

}  // namespace threadmill::service
