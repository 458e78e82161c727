#include <pwd.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <filesystem>

#include "absl/strings/escaping.h"
#include "service/config/sections.h"

namespace threadmill::service {
namespace {

// Empty unless the variable holds an absolute path.
std::string FolderInVariable(const char* name) {
  const char* const value = std::getenv(name);
  return value != nullptr && *value == '/' ? value : "";
}

std::string AbsolutePath(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::absolute(path, ignored).lexically_normal();
}

std::string StateHome() {
  if (std::string folder = FolderInVariable("XDG_STATE_HOME"); !folder.empty()) return folder;
  std::string home = FolderInVariable("HOME");
  passwd user = {};
  passwd* found = nullptr;
  std::array<char, 4096> text = {};
  if (home.empty() && getpwuid_r(geteuid(), &user, text.data(), text.size(), &found) == 0 &&
      found != nullptr) {
    home = user.pw_dir;
  }
  return home + "/.local/state";
}

// The same for the same command, and different for a server that runs something else.
std::string DefaultFolderName(const ConfigInput& input, const Config& config) {
  std::string identity = config.listen;
  if (identity.starts_with("unix:"))
    identity = AbsolutePath(identity.substr(identity.find(':') + 1));
  std::string label = "builtin";
  if (!input.file.empty()) {
    label = std::filesystem::path(input.file).stem();
    identity += '\0' + AbsolutePath(input.file);
  } else if (!input.app.empty()) {
    label = std::filesystem::path(input.app.substr(0, input.app.rfind(':'))).filename();
    identity += '\0' + AbsolutePath(".") + '\0' + input.app;
  } else if (!input.program.empty()) {
    label = std::filesystem::path(input.program.front()).filename();
    // Two projects may each have an `npm start`.
    identity += '\0' + AbsolutePath(".");
    for (const std::string& word : input.program) identity += '\0' + word;
  }
  constexpr std::size_t kLongestLabel = 64;
  return label.substr(0, kLongestLabel) + "-" + absl::BytesToHexString(QuickDigest(identity));
}

}  // namespace

std::string DefaultDataRoot() { return AbsolutePath(StateHome() + "/threadmill"); }

std::string ReadDataDir(const Node* node, const ConfigInput& input, const Config& config) {
  if (node != nullptr) {
    if (node->AsText().empty()) node->Fail("is empty; name a folder, or write none");
    return node->Is("none") ? "" : AbsolutePath(node->text);
  }
  // No client could find such a server again, and any number of them may run at once.
  if (config.listen.ends_with(":0")) return "";
  // systemd lists a unit's folders with colons between them.
  const std::string of_unit = FolderInVariable("STATE_DIRECTORY");
  if (!of_unit.empty()) return of_unit.substr(0, of_unit.find(':'));
  return DefaultDataRoot() + "/" + DefaultFolderName(input, config);
}

}  // namespace threadmill::service
