// Completion for bash, made from the command line itself.
#pragma once

#include <string>

#include <CLI/CLI.hpp>

#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"

namespace threadmill::service {

// For each command, a `case` branch that lists the commands and the flags that may follow it.
inline std::string CompletionCases(const CLI::App& program) {
  std::string cases;
  std::vector<std::pair<const CLI::App*, std::string>> commands = {{&program, ""}};
  for (std::size_t i = 0; i < commands.size(); ++i) {
    const auto [command, path] = commands[i];
    std::string names;
    std::string flags;
    for (const CLI::App* next : command->get_subcommands({})) {
      absl::StrAppend(&names, " ", next->get_name());
      commands.emplace_back(next, path + " " + next->get_name());
    }
    for (const CLI::Option* option : command->get_options()) {
      for (const std::string& name : option->get_lnames()) absl::StrAppend(&flags, " --", name);
    }
    absl::StrAppend(&cases, "      '", path, "') commands='", names, "' flags='", flags, "' ;;\n");
  }
  return cases;
}

inline std::string BashCompletion(const CLI::App& program) {
  return absl::Substitute(R"sh(_threadmill() {
  local path= word commands flags typed=$${COMP_WORDS[COMP_CWORD]}
  for word in "" "$${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
    [[ $$word == -- ]] && return
    case $$path$${word:+ $$word} in
$0      *) continue ;;
    esac
    path=$$path$${word:+ $$word}
  done
  [[ $$typed == -* ]] && commands=$$flags
  mapfile -t COMPREPLY < <(compgen -W "$$commands" -- "$$typed")
}
complete -o default -F _threadmill threadmill
)sh",
                          CompletionCases(program));
}

}  // namespace threadmill::service
