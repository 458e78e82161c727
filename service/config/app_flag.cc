// What `--app` stands for: a worker's command line, and its environment.
#include <cstdlib>

#include <re2/re2.h>

#include "service/base/text.h"
#include "service/config/sections.h"

namespace threadmill::service {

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
  const char* const environment = std::getenv("VIRTUAL_ENV");
  const bool is_active = environment != nullptr && *environment != '\0';
  return {is_active ? absl::StrCat(environment, "/bin/python3") : "python3", "-m",
          "threadmill.worker", module + attribute};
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
