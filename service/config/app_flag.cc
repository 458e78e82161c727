// What `--app` stands for: a worker's command line, and its environment.
#include <cstdlib>
#include <filesystem>

#include <re2/re2.h>

#include "service/base/text.h"
#include "service/config/sections.h"

namespace threadmill::service {
namespace {

// Whether pip has installed the SDK under this prefix, for any version of Python.
bool HasPythonSdk(const std::filesystem::path& prefix) {
  std::error_code error;
  for (std::filesystem::directory_iterator entry(prefix / "lib", error), end; entry != end;
       entry.increment(error)) {
    std::error_code ignored;
    if (exists(entry->path() / "site-packages/threadmill/worker", ignored)) return true;
  }
  return false;
}

// The active virtual environment's Python, else the Python whose pip installed this program from
// the wheel, else the first on PATH.
std::string PythonOfApp() {
  const char* const active = std::getenv("VIRTUAL_ENV");
  if (active != nullptr && *active != '\0') return absl::StrCat(active, "/bin/python3");
  std::error_code ignored;
  const auto bin = std::filesystem::read_symlink("/proc/self/exe", ignored).parent_path();
  if (exists(bin / "python3", ignored) && HasPythonSdk(bin.parent_path())) return bin / "python3";
  return "python3";
}

}  // namespace

std::vector<std::string> CommandOfApp(const std::string& reference) {
  static const RE2 kNode(R"([^-].*\.[cm]?[jt]s:[^:/]+)");
  static const RE2 kPython(R"(([\pL_][\pL\pN_.]*?)(?:\.py)?(:[^:/]+))");
  if (RE2::FullMatch(reference, kNode)) {
    // Node looks for the package from the current folder upwards, as it would for the app itself.
    return {"node", "--eval", R"(import("threadmill/worker/main"))", reference};
  }
  std::string module;
  std::string attribute;
  if (!RE2::FullMatch(reference, kPython, &module, &attribute)) {
    throw ConfigError(absl::StrCat("--app is ", Quoted(reference),
                                   "; write MODULE:NAME for Python, as in tasks:app, or FILE:NAME "
                                   "for Node.js, as in tasks.mjs:app"));
  }
  return {PythonOfApp(), "-m", "threadmill.worker", module + attribute};
}

void PassEnvironment(const Sources& sources, const Config& config, ProgramConfig& program) {
  // These would lead the app's own calls to another server, or give it another's token.
  static const RE2 kOfClients("THREADMILL_(ADDRESS|TOKEN_FILE|TLS.*)");
  const std::set<std::string> secrets = SecretVariables(sources, config);
  for (const auto& variable : ServerEnvironment()) {
    if (!secrets.contains(variable.first) && !RE2::FullMatch(variable.first, kOfClients))
      program.environment.insert(variable);
  }
}

}  // namespace threadmill::service
