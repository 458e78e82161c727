// A handler's declared params: checking a client's values, and putting them into a command or
// an HTTP request.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "service/config/config.h"

namespace re2 {
class RE2;
}

namespace threadmill::service {

// Errors are INVALID_ARGUMENT and name the param. Thread-safe.
class Params {
 public:
  // The most bytes in a value.
  static constexpr std::size_t kMaxValueSize = 64 * kKiB;

  explicit Params(ParamConfigs declared);

  // Checks `given` against the declarations, and adds the defaults.
  absl::StatusOr<StringMap> Resolve(StringMap given) const;

  // These replace each `{name}` of a declared param with its value from `Resolve`, and each
  // `{{name}}` with `{name}`. A value is never searched for further names.

  // No value may make the argument begin with a dash, unless its param allows that.
  absl::StatusOr<std::string> ExpandArgument(std::string_view pattern,
                                             const StringMap& values) const;
  // No value may hold a slash or otherwise lead out of the folder.
  static absl::StatusOr<std::string> ExpandFileName(std::string_view pattern,
                                                    const StringMap& values);
  // Both, for all of a command but its program, which a client does not pick.
  absl::StatusOr<CommandConfig> Expand(CommandConfig command, const StringMap& values) const;

  // Fills in the URL and the headers' values. A value stays within its segment, query value or
  // header. The params that stand nowhere are added to the query.
  static absl::StatusOr<HttpConfig> Expand(HttpConfig http, const StringMap& values);

 private:
  ParamConfigs declared_;
  std::map<std::string, std::shared_ptr<const re2::RE2>> patterns_;
};

// Whether `path` is relative, never climbs, and ends in a name that a file can have.
bool StaysInFolder(const std::string& path);

}  // namespace threadmill::service
