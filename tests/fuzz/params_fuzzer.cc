// Param substitution, against a model. The input is "PATTERN|A|B".
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "service/config/params.h"
#include "tests/fuzz/require.h"

namespace threadmill::service {
namespace {

std::string Model(const std::string& pattern, const std::string& a, const std::string& b) {
  return absl::StrReplaceAll(pattern, {{"{{a}}", "{a}"}, {"{{b}}", "{b}"}, {"{a}", a}, {"{b}", b}});
}

void CheckRefusal(const absl::Status& status) {
  REQUIRE(absl::IsInvalidArgument(status));
  REQUIRE(absl::StartsWith(status.message(), "params: \"a\"") ||
          absl::StartsWith(status.message(), "params: \"b\""));
}

void CheckArgument(const std::string& pattern, const std::string& a, const std::string& b) {
  static const Params kParams({{"a", {}}, {"b", {}}});
  const std::string expected = Model(pattern, a, b);
  const bool becomes_option = expected.starts_with('-') && !pattern.starts_with('-');
  const absl::StatusOr<std::string> argument =
      kParams.ExpandArgument(pattern, {{"a", a}, {"b", b}});
  REQUIRE(argument.ok() == (!becomes_option && !absl::StrContains(expected, '\0')));
  if (argument.ok()) {
    REQUIRE(*argument == expected);
  } else {
    CheckRefusal(argument.status());
  }
}

void CheckFileName(const std::string& pattern, const std::string& a, const std::string& b) {
  const absl::StatusOr<std::string> name = Params::ExpandFileName(pattern, {{"a", a}, {"b", b}});
  if (!name.ok()) return CheckRefusal(name.status());
  REQUIRE(*name == Model(pattern, a, b));
  REQUIRE(!absl::StrContains(*name, '\0'));
  const std::filesystem::path path = (std::filesystem::path("/folder") / *name).lexically_normal();
  REQUIRE(path.string().starts_with("/folder/") && path.has_filename());
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  std::vector<std::string> parts = absl::StrSplit(std::string(data, data + size), '|');
  parts.resize(3);
  // The configuration refuses such patterns.
  if (absl::StrContains(parts[0], '\0')) return -1;
  CheckArgument(parts[0], parts[1], parts[2]);
  if (StaysInFolder(parts[0])) CheckFileName(parts[0], parts[1], parts[2]);
  return 0;
}

}  // namespace threadmill::service
