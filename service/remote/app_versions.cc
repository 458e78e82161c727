#include "service/remote/app_versions.h"

#include <algorithm>
#include <chrono>

namespace threadmill::service {

std::shared_ptr<const Declaration> MergeVersions(std::span<const AppVersion> versions) {
  auto merged = std::make_shared<Declaration>();
  for (const AppVersion& version : versions) {
    for (const auto& [name, function] : version.declaration->functions)
      merged->functions[name] = function;
    for (const auto& [name, json] : version.declaration->schedules) merged->schedules[name] = json;
  }
  return merged;
}

bool IsReplaced(const AppVersion& version, std::span<const AppVersion> versions, Duration lease) {
  const auto is_shared = [&version](const auto& function) {
    return version.declaration->Has(function.first);
  };
  return version.idle > lease && std::ranges::any_of(versions, [&](const AppVersion& other) {
           return other.digest != version.digest && other.connected_for > lease &&
                  (version.idle > std::chrono::weeks(1) ||
                   std::ranges::any_of(other.declaration->functions, is_shared));
         });
}

}  // namespace threadmill::service
