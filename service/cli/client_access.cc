// How a client proves who it is, and checks who the server is.
#include <cstdlib>
#include <functional>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "service/base/fd.h"
#include "service/base/status.h"
#include "service/base/text.h"
#include "service/cli/client.h"
#include "service/config/access.h"

namespace threadmill::service {
namespace {

struct Choice {
  std::string origin;  // The flag or the variable.
  Flag value;
};

// For the key "token_file": --token-file, else THREADMILL_TOKEN_FILE unless that is empty.
Choice Choose(const Flag& flag, const std::string& key) {
  const std::string name = "THREADMILL_" + absl::AsciiStrToUpper(key);
  const char* variable = std::getenv(name.c_str());
  if (flag || variable == nullptr || *variable == '\0') return {FlagFor(key), flag};
  return {name, variable};
}

absl::StatusOr<std::string> Load(const Choice& path,
                                 const std::function<absl::Status(const std::string&)>& check) {
  if (!path.value) return "";
  if (const absl::Status named = CheckIsPath(*path.value); !named.ok()) {
    return Invalid(path.origin, " ", named.message());
  }
  absl::StatusOr<std::string> content = ReadFile(*path.value, 4 * kMiB);
  if (!content.ok()) return Invalid(path.origin, " cannot be read: ", content.status().message());
  const absl::Status fit = check(*content);
  if (fit.ok()) return content;
  return Invalid(path.origin, " is ", Quoted(*path.value), ", which ", fit.message());
}

}  // namespace

absl::StatusOr<ClientAccess> ClientAccess::Read(const AccessFlags& flags) {
  ClientAccess access;
  const auto take_token = [&access](const std::string& content) {
    const auto tokens = ParseTokens(content);
    if (tokens.ok()) access.token = tokens->front();
    return tokens.status();
  };
  RETURN_IF_ERROR(Load(Choose(flags.token_file, "token_file"), take_token).status());

  const Choice certificates = Choose(flags.cert_file, "tls_cert_file");
  const Choice key = Choose(flags.key_file, "tls_key_file");
  if (certificates.value.has_value() != key.value.has_value()) {
    return Invalid("a client certificate needs both ", certificates.origin, " and ", key.origin);
  }
  const auto check_key = [&](const std::string& pem) { return CheckKey(pem, access.certificates); };
  ASSIGN_OR_RETURN(access.ca, Load(Choose(flags.ca_file, "tls_ca_file"), CheckCertificates));
  ASSIGN_OR_RETURN(access.certificates, Load(certificates, CheckCertificates));
  ASSIGN_OR_RETURN(access.key, Load(key, check_key));
  access.server_name = Choose(flags.server_name, "tls_server_name").value.value_or("");

  const Choice tls = Choose(flags.tls, "tls");
  if (tls.value && !absl::SimpleAtob(*tls.value, &access.tls)) {
    return Invalid(tls.origin, " is ", Quoted(*tls.value), "; it must be true or false");
  }
  access.tls |= !access.ca.empty() || !access.key.empty() || !access.server_name.empty();
  return access;
}

}  // namespace threadmill::service
