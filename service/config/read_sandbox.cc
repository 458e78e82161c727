// The `sandbox` key, and the check that no sandbox includes a secret of the server's.
#include <algorithm>
#include <filesystem>

#include "service/base/text.h"
#include "service/config/sandbox/grants.h"
#include "service/config/sections.h"

namespace threadmill::service {
namespace {

namespace fs = std::filesystem;

// Each path takes a descriptor while a sandbox is made.
constexpr std::size_t kMostSandboxPaths = 256;

constexpr const char* kWhySandboxed =
    " (a command that a named client may call is sandboxed unless it has sandbox: false)";

std::vector<std::string> ReadSandboxPaths(const Node* list) {
  std::vector<std::string> paths;
  if (list == nullptr) return paths;
  for (const Node& item : list->AsList()) {
    if (!FileId::Of(item.AsText()))
      item.Fail("is ", Quoted(item.text), ", which does not exist or cannot be reached");
    std::error_code ignored;
    paths.push_back(fs::absolute(item.text, ignored));
  }
  if (paths.size() > kMostSandboxPaths)
    list->Fail("has more than ", kMostSandboxPaths, " paths; name the folders that hold them");
  return paths;
}

std::vector<PrivatePath> ListPrivatePaths(const Sources& sources, const Config& config) {
  std::error_code ignored;
  std::vector<PrivatePath> paths;
  const auto add = [&](PrivatePath::Kind kind, const std::string& path) {
    if (!path.empty()) paths.push_back({kind, fs::absolute(path, ignored)});
  };
  for (const std::string& file : sources.SecretFiles()) add(PrivatePath::Kind::kSecretFile, file);
  add(PrivatePath::Kind::kSecretFile, config.tracing.client_key_file);
  add(PrivatePath::Kind::kDataDir, config.data_dir);
  add(PrivatePath::Kind::kScratchParent, config.spool_dir);
  add(PrivatePath::Kind::kScratchParent, fs::temp_directory_path(ignored));
  return paths;
}

// Of the variables that the program only inherits, a secret is refused, and two give way to the
// scratch folder.
void CheckInherited(const Node& handler, const std::set<std::string>& secrets,
                    StringMap& environment) {
  const Node* const given = handler.Find("env");
  const auto is_inherited = [&](const std::string& name) {
    return environment.contains(name) &&
           (given == nullptr || std::ranges::count(given->children, name, &Node::key) == 0);
  };
  for (const std::string& name : secrets) {
    if (!is_inherited(name)) continue;
    handler.Fail(
        "is sandboxed, but would inherit ", name, ", which holds a secret of the server's; ",
        "narrow pass_env, or give it on purpose with env: {", name, ": {env: ", name, "}}");
  }
  for (const char* name : {"HOME", "TMPDIR"}) {
    if (is_inherited(name)) environment.erase(name);
  }
}

}  // namespace

std::optional<SandboxConfig> ReadSandbox(const Node* node) {
  if (node == nullptr) return std::nullopt;
  if (node->kind == Node::Kind::kScalar)
    return node->AsBool() ? std::optional(SandboxConfig()) : std::nullopt;
  const Section section(*node, {"read", "write", "network", "signals"});
  SandboxConfig sandbox = {.read = ReadSandboxPaths(section["read"]),
                           .write = ReadSandboxPaths(section["write"])};
  if (const Node* value = section["network"]) sandbox.network = value->AsBool();
  if (const Node* value = section["signals"]) sandbox.signals = value->AsBool();
  return sandbox;
}

void CompleteSandboxes(const Section& top, const Sources& sources, Config& config) {
  const std::set<std::string> serving = HandlersServingClients(config);
  const auto private_paths =
      std::make_shared<const std::vector<PrivatePath>>(ListPrivatePaths(sources, config));
  const std::set<std::string> secrets = SecretVariables(sources, config);
  for (const auto& [key, section] :
       {std::pair{"apps", &config.apps}, {"handlers", &config.handlers}}) {
    for (const Node& node : top[key]->AsMap()) {
      // A function runs in its app's workers, and a remote app has none here.
      if (IsFunction(node) || IsRemote(node)) continue;
      ProgramConfig* const program = section->at(node.key).program();
      const bool is_default = node.Find("command") != nullptr && node.Find("sandbox") == nullptr &&
                              serving.contains(node.key);
      if (is_default) program->sandbox.emplace();
      if (program == nullptr || !program->sandbox) continue;
      program->sandbox->private_paths = private_paths;
      CheckInherited(node, secrets, program->environment);
      if (const absl::Status safe = OpenGrants(*program).status(); !safe.ok())
        node.Fail("is refused, since ", safe.message(), is_default ? kWhySandboxed : "");
    }
  }
}

}  // namespace threadmill::service
