// Which versions of a remote app are in force, while its workers come and go.
#pragma once

#include <memory>
#include <span>
#include <string>

#include "service/config/declaration.h"
#include "threadmill/duration.h"

namespace threadmill::service {

struct AppVersion {
  std::string digest;
  std::shared_ptr<const Declaration> declaration;
  Duration idle = {};           // Since any server last had a worker with it.
  Duration connected_for = {};  // For how long this server has had one, without a break.
};

// The functions and schedules of all `versions`. A later one prevails over an earlier.
std::shared_ptr<const Declaration> MergeVersions(std::span<const AppVersion> versions);

// Whether `version` is to be forgotten. That is so once it has had no worker for a lease, in which
// a version that shares a function with it has had one. A version that shares none may be another
// part of the app, so it takes a week to replace `version`.
bool IsReplaced(const AppVersion& version, std::span<const AppVersion> versions, Duration lease);

}  // namespace threadmill::service
