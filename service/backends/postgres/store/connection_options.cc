#include "service/backends/postgres/store/connection_options.h"

#include <libpq-fe.h>
#include <openssl/x509.h>
#include <unistd.h>

#include <cstdlib>
#include <utility>

#include "absl/strings/ascii.h"
#include "re2/re2.h"
#include "service/base/fd.h"

namespace threadmill::service::postgres {
namespace {

std::string Variable(const char* name, const char* otherwise = "") {
  const char* const value = std::getenv(name);
  return value == nullptr ? otherwise : value;
}

// Before version 16, libpq cannot be told to trust the system's authorities. Only `verify-full` is
// given them, since anyone can get some certificate from one of those.
void DefaultToSystemAuthorities(StringMap& keywords) {
  const auto setting = [&keywords](const char* keyword, const char* variable) {
    return keywords.contains(keyword) ? keywords[keyword] : Variable(variable);
  };
  const std::string root = setting("sslrootcert", "PGSSLROOTCERT");
  if (root == "system") keywords.try_emplace("sslmode", "verify-full");
  const bool has_own =
      root.empty() ? !setting("service", "PGSERVICE").empty() ||
                         access((Variable("HOME") + "/.postgresql/root.crt").c_str(), F_OK) == 0
                   : root != "system";
  if (has_own || setting("sslmode", "PGSSLMODE") != "verify-full") return;
  keywords["sslrootcert"] =
      Variable(X509_get_default_cert_file_env(), X509_get_default_cert_file());
}

}  // namespace

ConnectionOptions ConnectionOptions::From(const std::string& url, StringMap defaults) {
  static const RE2 kSearchPath(R"((?:^|\s)(?:-c\s*|--)(?i:search[_-]path)=((?:\\.|[^\s\\])*))");
  ConnectionOptions result = {std::move(defaults)};
  const Owned<PQconninfoOption, PQconninfoFree> parsed(PQconninfoParse(url.c_str(), nullptr));
  for (const PQconninfoOption* option = parsed.get(); option->keyword != nullptr; ++option) {
    if (option->val != nullptr) result.keywords[option->keyword] = option->val;
  }
  std::string& options = result.keywords["options"];
  while (RE2::PartialMatch(options, kSearchPath, &result.search_path)) {
    RE2::Replace(&options, kSearchPath, "");
  }
  RE2::GlobalReplace(&result.search_path, R"(\\(.))", R"(\1)");
  absl::StripAsciiWhitespace(&options);
  DefaultToSystemAuthorities(result.keywords);
  return result;
}

}  // namespace threadmill::service::postgres
