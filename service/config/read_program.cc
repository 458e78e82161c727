#include <fnmatch.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <system_error>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "service/base/text.h"
#include "service/config/code_files.h"
#include "service/config/sections.h"

namespace threadmill::service {
namespace {

namespace fs = std::filesystem;

StringMap ReadEnvironment(const Section& handler, Sources& sources) {
  std::vector<std::string> patterns = {"PATH", "HOME", "LANG", "TZ", "TMPDIR"};
  if (const Node* passed = handler["pass_env"]) {
    for (const Node& pattern : passed->AsList()) patterns.push_back(pattern.AsText());
  }
  StringMap environment;
  for (const auto& variable : ServerEnvironment()) {
    for (const std::string& pattern : patterns) {
      if (fnmatch(pattern.c_str(), variable.first.c_str(), 0) == 0) environment.insert(variable);
    }
  }
  if (const Node* given = handler["env"]) {
    for (const Node& variable : given->AsMap()) {
      if (variable.key.empty() || variable.key.find_first_of({"=\0", 2}) != std::string::npos) {
        variable.Fail("is not a variable's name");
      }
      environment[variable.key] = ReadSecret(variable, sources);
    }
  }
  return environment;
}

std::string FindProgram(const Node& name, const ProgramConfig& program) {
  if (std::string path = FindExecutable(name.AsText(), program); !path.empty()) return path;
  const bool is_path = absl::StrContains(name.text, '/');
  std::error_code ignored;
  if (is_path && fs::is_regular_file(fs::path(program.working_dir) / name.text, ignored))
    name.Fail("is ", Quoted(name.text), ", which is not executable; try chmod +x");
  name.Fail("is ", Quoted(name.text), ", a program that ",
            is_path ? "does not exist" : "is not on PATH",
            absl::StrContains(name.text, ' ')
                ? "; no shell splits it, so write a list, such as [gzip, -9]"
                : "");
}

}  // namespace

StringMap ServerEnvironment() {
  StringMap environment;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::pair<std::string, std::string> variable =
        absl::StrSplit(*entry, absl::MaxSplits('=', 1));
    environment.insert(variable);
  }
  return environment;
}

std::set<std::string> SecretVariables(const Sources& sources, const Config& config) {
  std::set<std::string> names = sources.secret_variables();
  // libpq and the tracer read these by themselves.
  if (config.postgres) names.insert("PGPASSWORD");
  if (!config.tracing.url.empty())
    names.insert({"OTEL_EXPORTER_OTLP_HEADERS", "OTEL_EXPORTER_OTLP_TRACES_HEADERS"});
  return names;
}

ProgramConfig ReadProgram(const Node& command_line, const Section& handler, Sources& sources) {
  ProgramConfig program = {.environment = ReadEnvironment(handler, sources)};
  if (const Node* node = handler["working_dir"]) {
    program.working_dir = node->AsText();
    std::error_code ignored;
    if (!fs::is_directory(program.working_dir, ignored)) {
      node->Fail("is ", Quoted(program.working_dir), ", which is not a folder");
    }
  }
  if (const Node* node = handler["memory_limit"]) program.memory_limit = node->AsSize(kMiB);
  program.sandbox = ReadSandbox(handler["sandbox"]);
  const std::vector<Node> words = command_line.AsList();
  if (words.empty()) command_line.Fail("is empty; give a program and its arguments");
  for (const Node& word : words) program.arguments.push_back(word.AsText());
  program.path = FindProgram(words.front(), program);
  return program;
}

std::string ReadSecret(const Node& node, Sources& sources) {
  if (node.kind != Node::Kind::kMap) return node.AsText();
  const Section secret(node, {"env", "file"});
  if (node.children.size() != 1) node.Fail("needs exactly one of env and file");
  if (const Node* name = secret["env"]) {
    const char* value = std::getenv(name->AsText().c_str());
    if (value == nullptr) name->Fail("names ", Quoted(name->text), ", which is not set");
    sources.AddSecretVariable(name->text);
    return value;
  }
  const Node& path = *secret["file"];
  const std::string content = ReadFileAt(path, sources);
  absl::string_view value = absl::StripPrefix(content, "\xef\xbb\xbf");
  if (absl::ConsumeSuffix(&value, "\n")) absl::ConsumeSuffix(&value, "\r");
  if (absl::StrContains(value, '\0')) path.Fail("holds a NUL character; save it as UTF-8");
  return std::string(value);
}

}  // namespace threadmill::service
