#include "service/config/sandbox/program_files.h"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <set>

#include <re2/re2.h>

#include "absl/strings/str_split.h"
#include "service/config/code_files.h"

namespace threadmill::service {
namespace {

namespace fs = std::filesystem;

enum class Language : std::uint8_t { kPython, kNode };

bool IsPresent(const fs::path& path) { return FileId::Of(path).has_value(); }

// With symbolic links followed. It is empty if the file is missing.
fs::path RealPath(const fs::path& path) {
  std::error_code ignored;
  return fs::canonical(path, ignored);
}

bool IsRegularFile(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored);
}

std::vector<fs::path> EntriesOf(const fs::path& folder) {
  std::vector<fs::path> entries;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; entry != end; entry.increment(error))
    entries.push_back(entry->path());
  return entries;
}

// The lines in a file's first 4 KiB.
std::vector<std::string> FirstLinesOf(const fs::path& path) {
  if (!IsRegularFile(path)) return {""};
  std::string text(4 * kKiB, '\0');
  text.resize(std::ifstream(path).read(text.data(), std::ssize(text)).gcount());
  return absl::StrSplit(text, absl::ByAnyChar("\r\n"));
}

bool IsSourceFile(const fs::path& path, Language language) {
  static const RE2 kPython(R"([^.].*\.(py|pyc|so))");
  static const RE2 kNode(R"([^.].*\.([cm]?[jt]s|node|wasm))");
  return RE2::FullMatch(path.filename().string(),
                        language == Language::kPython ? kPython : kNode) &&
         IsRegularFile(path);
}

// A folder with its own package.json is another project.
bool IsSourceFolder(const fs::path& path, Language language) {
  if (path.filename().string().starts_with('.')) return false;
  if (language == Language::kPython)
    return path.filename() == "__pycache__" || IsPresent(path / "__init__.py");
  return !IsPresent(path / "package.json") &&
         std::ranges::any_of(EntriesOf(path), [](const fs::path& entry) {
           return IsSourceFile(entry, Language::kNode);
         });
}

class ProgramFiles {
 public:
  explicit ProgramFiles(const ProgramConfig& program)
      : program_(program), working_dir_(RealPath(fs::path(program.working_dir) / ".")) {}

  std::vector<Grant> Find() && {
    const fs::path interpreter = InterpreterOf(program_.path);
    const std::string name =
        (interpreter.empty() ? fs::path(program_.path) : interpreter).filename();
    if (name.starts_with("python") || name.starts_with("pypy")) language_ = Language::kPython;
    if (name.starts_with("node")) language_ = Language::kNode;

    AddExecutable(program_.path);
    if (!interpreter.empty()) {
      AddExecutable(interpreter);
      AddScript(program_.path);
    }
    for (std::size_t i = 1; i < program_.arguments.size(); ++i)
      AddArgument(program_.arguments[i], program_.arguments[i - 1] == "-m");
    for (const char* variable : {"PYTHONPATH", "NODE_PATH", "LD_LIBRARY_PATH"}) {
      if (!program_.environment.contains(variable)) continue;
      for (const absl::string_view folder :
           absl::StrSplit(program_.environment.at(variable), ':', absl::SkipEmpty()))
        AddLibraries(working_dir_ / std::string(folder));
    }
    return std::move(grants_);
  }

 private:
  void Add(const fs::path& path) { grants_.push_back({path}); }

  // What the file's #! line names, also through `env`. It is empty if there is no such line.
  fs::path InterpreterOf(const fs::path& script) const {
    static const RE2 kLine(R"(#!\s*(?:\S*/env\s+(?:-\S+\s+|\S+=\S*\s+)*)?(\S+))");
    std::string name;
    const std::string line = FirstLinesOf(script).front();
    if (!line.starts_with("#!") || !RE2::PartialMatch(line, kLine, &name)) return {};
    return FindExecutable(name, program_);
  }

  void AddExecutable(const fs::path& path) {
    Add(path);
    AddInstallation(path.parent_path());
    AddInstallation(RealPath(path).parent_path());
  }

  // For a program in PREFIX/bin, as pyenv, nvm, conda and virtual environments install them.
  void AddInstallation(const fs::path& bin) {
    const fs::path prefix = bin.parent_path();
    if (bin.filename() != "bin" || !prefixes_.insert(RealPath(prefix)).second) return;
    for (const char* part : {"bin", "lib", "lib64", "libexec", "pyvenv.cfg"}) Add(prefix / part);
    if (IsPresent(prefix / "conda-meta")) Add(prefix);
    if (IsPresent(prefix / "pyvenv.cfg")) AddVirtualEnvironment(prefix);
  }

  // It depends on the Python that it was made from, and on the packages installed as editable.
  void AddVirtualEnvironment(const fs::path& prefix) {
    static const RE2 kHome(R"(home\s*=\s*(.*?)\s*)");
    Add(prefix / "share");
    for (const std::string& line : FirstLinesOf(prefix / "pyvenv.cfg")) {
      if (std::string home; RE2::FullMatch(line, kHome, &home)) AddInstallation(home);
    }
    for (const fs::path& version : EntriesOf(prefix / "lib")) {
      for (const fs::path& entry : EntriesOf(version / "site-packages")) {
        if (entry.extension() != ".pth") continue;
        for (const std::string& line : FirstLinesOf(entry)) {
          if (line.starts_with('/')) AddLibraries(line);
        }
      }
    }
  }

  // It may name a file, or code as FILE:NAME, MODULE:NAME or -m MODULE.
  void AddArgument(const std::string& argument, bool is_module) {
    static const RE2 kModule(R"(([\pL_][\pL\pN_]*)[\pL\pN_.]*(:[^:/]+)?)");
    for (const std::string& name : {argument, argument.substr(0, argument.rfind(':'))}) {
      if (IsRegularFile(working_dir_ / name)) return AddScript(working_dir_ / name);
    }
    std::string package;
    std::string attribute;
    if (language_ != Language::kPython ||
        !RE2::FullMatch(argument, kModule, &package, &attribute) ||
        (!is_module && attribute.empty())) {
      return;
    }
    // A package need not have an __init__.py.
    const bool is_folder = IsPresent(working_dir_ / package / ".");
    if (is_folder) Add(working_dir_ / package);
    if (is_folder || IsPresent(working_dir_ / (package + ".py"))) AddCodeFolder(working_dir_);
  }

  // Only the first file of the command line is taken for the script, unless others look like code.
  void AddScript(const fs::path& path) {
    Add(path);
    if (language_ && (!std::exchange(has_script_, true) || IsSourceFile(path, *language_)))
      AddCodeFolder(RealPath(path).parent_path());
  }

  void AddLibraries(const fs::path& folder) {
    RealPath(folder) == working_dir_ ? AddCodeFolder(working_dir_) : Add(folder);
  }

  void AddCodeFolder(const fs::path& folder) {
    const Language language = language_.value_or(Language::kPython);
    grants_.push_back({folder, Grant::Right::kList});
    for (const fs::path& entry : EntriesOf(folder)) {
      if (IsSourceFile(entry, language) || IsSourceFolder(entry, language)) Add(entry);
    }
    if (language != Language::kNode) return;
    fs::path above;
    for (const fs::path& part : folder) {
      above /= part;
      Add(above / "package.json");
      Add(above / "node_modules");
    }
  }

  const ProgramConfig& program_;
  const fs::path working_dir_;
  std::optional<Language> language_;
  bool has_script_ = false;
  // Those that are granted already.
  std::set<fs::path> prefixes_ = {"/", "/usr", "/usr/local"};
  std::vector<Grant> grants_;
};

}  // namespace

std::vector<Grant> FindProgramFiles(const ProgramConfig& program) {
  return ProgramFiles(program).Find();
}

}  // namespace threadmill::service
