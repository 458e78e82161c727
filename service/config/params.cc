#include "service/config/params.h"

#include <algorithm>
#include <climits>
#include <utility>
#include <vector>

#include <curl/curl.h>
#include <re2/re2.h>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "service/base/fd.h"
#include "service/base/status.h"
#include "service/base/text.h"

namespace threadmill::service {
namespace {

// Linux's limit on one argument, without its terminator.
constexpr std::size_t kMaxArgumentSize = 128 * kKiB - 1;

struct Use {
  std::string name;
  std::string_view value;
  std::size_t offset;  // In the expanded text.
};

struct Expansion {
  std::string text;
  std::vector<Use> uses;
};

template <typename... Parts>
absl::Status BadParam(const std::string& name, const Parts&... parts) {
  return Invalid("params: ", Quoted(name), " ", parts...);
}

// No value can then begin a segment, a query or an escape.
std::string PercentEncoded(const std::string& value) {
  const Owned<char, curl_free> encoded(
      curl_easy_escape(nullptr, value.c_str(), static_cast<int>(value.size())));
  return encoded.get();
}

// Some servers decode a path before they resolve it, so an encoded slash is no protection.
absl::Status CheckSegment(const std::string& path, const Use& use) {
  static const RE2 kClimbs(R"((?is)(.*(%2f|%5c))?(\.|%2e){1,2}((%2f|%5c|%3b).*)?)");
  const std::size_t start = use.offset == 0 ? 0 : path.rfind('/', use.offset - 1) + 1;
  const std::string segment = path.substr(start, path.find('/', use.offset) - start);
  if (!segment.empty() && !RE2::FullMatch(segment, kClimbs)) return absl::OkStatus();
  return BadParam(use.name,
                  "is part of the URL's path, which it may not leave empty or give . or ..");
}

absl::Status CheckHeaderValue(const Use& use) {
  const bool is_padded = use.value.starts_with(' ') || use.value.ends_with(' ');
  if (!is_padded && std::ranges::none_of(use.value, absl::ascii_iscntrl)) return absl::OkStatus();
  return BadParam(use.name,
                  "is part of a header, so it may hold no line break or other control "
                  "character, and no space at either end");
}

absl::StatusOr<Expansion> Substitute(std::string_view pattern, const StringMap& values) {
  Expansion expansion;
  while (!pattern.empty()) {
    const std::size_t braces = pattern.starts_with("{{") ? 2 : 1;
    const std::size_t close = pattern[0] == '{' ? pattern.find(braces == 2 ? "}}" : "}") : 0;
    const auto found = close == 0 || close == std::string_view::npos
                           ? values.end()
                           : values.find(std::string(pattern.substr(braces, close - braces)));
    if (found == values.end()) {
      expansion.text += pattern[0];
      pattern.remove_prefix(1);
      continue;
    }
    pattern.remove_prefix(close + braces);
    if (braces == 2) {
      absl::StrAppend(&expansion.text, "{", found->first, "}");
      continue;
    }
    if (found->second.find('\0') != std::string::npos) {
      return BadParam(found->first,
                      "holds a NUL character, which no argument, file name or header can");
    }
    expansion.uses.push_back({found->first, found->second, expansion.text.size()});
    expansion.text += found->second;
  }
  if (!expansion.uses.empty() && expansion.text.size() > kMaxArgumentSize) {
    return BadParam(expansion.uses.front().name, "makes an argument longer than 128 KiB");
  }
  return expansion;
}

}  // namespace

Params::Params(ParamConfigs declared) : declared_(std::move(declared)) {
  for (const auto& [name, param] : declared_) {
    patterns_[name] = std::make_shared<const RE2>(param.pattern, RE2::Quiet);
  }
}

absl::StatusOr<StringMap> Params::Resolve(StringMap given) const {
  for (const auto& [name, value] : given) {
    const auto pattern = patterns_.find(name);
    if (pattern == patterns_.end()) {
      return BadParam(name, "is not declared; the handler takes ",
                      declared_.empty() ? "none" : JoinKeys(declared_));
    }
    if (value.size() > kMaxValueSize) return BadParam(name, "is longer than 64 KiB");
    if (!RE2::FullMatch(value, *pattern->second)) {
      return BadParam(name, "is ", Quoted(value), ", which does not match ",
                      pattern->second->pattern());
    }
  }
  for (const auto& [name, param] : declared_) {
    if (given.contains(name)) continue;
    if (!param.default_value) return BadParam(name, "is required");
    given.emplace(name, *param.default_value);
  }
  return given;
}

absl::StatusOr<std::string> Params::ExpandArgument(std::string_view pattern,
                                                   const StringMap& values) const {
  ASSIGN_OR_RETURN(Expansion expansion, Substitute(pattern, values));
  if (!expansion.text.starts_with('-')) return std::move(expansion.text);
  // The dash is a value's own, or else follows values that are all empty.
  const Use* cause = nullptr;
  for (const Use& use : expansion.uses) {
    if (use.offset == 0) cause = &use;
  }
  if (cause != nullptr && !declared_.at(cause->name).allow_leading_dash) {
    return BadParam(cause->name, "would make an argument begin with -, which reads as an option");
  }
  return std::move(expansion.text);
}

absl::StatusOr<std::string> Params::ExpandFileName(std::string_view pattern,
                                                   const StringMap& values) {
  ASSIGN_OR_RETURN(Expansion expansion, Substitute(pattern, values));
  for (const Use& use : expansion.uses) {
    if (use.value.find('/') != std::string_view::npos) {
      return BadParam(use.name, "holds a /, but is part of a file's name");
    }
  }
  if (!expansion.uses.empty() && !StaysInFolder(expansion.text)) {
    return BadParam(expansion.uses.front().name, "gives ", Quoted(expansion.text),
                    ", which is no name for a file inside the command's folder");
  }
  return std::move(expansion.text);
}

absl::StatusOr<CommandConfig> Params::Expand(CommandConfig command, const StringMap& values) const {
  std::vector<std::string>& arguments = command.program.arguments;
  for (std::size_t i = 1; i < arguments.size(); ++i) {
    ASSIGN_OR_RETURN(arguments[i], ExpandArgument(arguments[i], values));
  }
  ASSIGN_OR_RETURN(command.input_file, ExpandFileName(command.input_file, values));
  ASSIGN_OR_RETURN(command.output_file, ExpandFileName(command.output_file, values));
  return command;
}

absl::StatusOr<HttpConfig> Params::Expand(HttpConfig http, const StringMap& values) {
  StringMap encoded;
  for (const auto& [name, value] : values) encoded[name] = PercentEncoded(value);
  StringMap unused = encoded;

  ASSIGN_OR_RETURN(const Expansion url,
                   Substitute(http.url.substr(0, http.url.find('#')), encoded));
  const std::string path = url.text.substr(0, url.text.find('?'));
  for (const Use& use : url.uses) {
    if (use.offset <= path.size()) RETURN_IF_ERROR(CheckSegment(path, use));
    unused.erase(use.name);
  }
  for (auto& [name, pattern] : http.headers) {
    ASSIGN_OR_RETURN(Expansion header, Substitute(pattern, values));
    for (const Use& use : header.uses) {
      RETURN_IF_ERROR(CheckHeaderValue(use));
      unused.erase(use.name);
    }
    pattern = std::move(header.text);
  }

  http.url = url.text;
  for (const auto& [name, value] : unused) {
    const bool is_parted = http.url.ends_with('?') || http.url.ends_with('&');
    const char* const separator = absl::StrContains(http.url, '?') ? "&" : "?";
    absl::StrAppend(&http.url, is_parted && *separator == '&' ? "" : separator, name, "=", value);
  }
  return http;
}

bool StaysInFolder(const std::string& path) {
  const std::vector<std::string> parts = absl::StrSplit(path, '/');
  return parts.back() != "." &&
         std::none_of(parts.begin(), parts.end(), [](const std::string& part) {
           return part.empty() || part == ".." || part.size() > NAME_MAX;
         });
}

}  // namespace threadmill::service
