#include "service/cli/client_access.h"

#include <algorithm>
#include <cstdlib>
#include <functional>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "service/base/text.h"

namespace threadmill::service {
namespace {

absl::StatusOr<std::string> ReadChosenFile(
    const FlagChoice& path, const std::function<absl::Status(const std::string&)>& check) {
  if (!path.value) return "";
  if (const absl::Status named = CheckIsPath(*path.value); !named.ok()) {
    return Invalid(path.origin, " ", named.message());
  }
  ASSIGN_OR_RETURN(std::string content,
                   Named(path.origin + " cannot be read:", ReadFile(*path.value, 4 * kMiB)));
  const absl::Status fit = check(content);
  if (fit.ok()) return content;
  return Invalid(path.origin, " is ", Quoted(*path.value), ", which ", fit.message());
}

}  // namespace

FlagChoice ChooseFlag(const ClientFlags& flags, const std::string& key, std::string variable) {
  const Flag flag = flags.connection.contains(key) ? flags.connection.at(key) : Flag();
  if (variable.empty()) variable = "THREADMILL_" + absl::AsciiStrToUpper(key);
  const char* value = std::getenv(variable.c_str());
  if (flag || value == nullptr || *value == '\0') return {FlagFor(key), flag};
  return {variable, value};
}

absl::StatusOr<ClientAccess> ReadClientAccess(const ClientFlags& flags,
                                              const char* token_variable) {
  ClientAccess access;
  const auto take_token = [&access](const std::string& content) -> absl::Status {
    ASSIGN_OR_RETURN(const std::vector<std::string> lines, ParseTokens(content));
    const auto token = std::ranges::find_if_not(lines, [](const std::string& line) {
      return absl::StartsWithIgnoreCase(line, kDigestPrefix);
    });
    if (token == lines.end())
      return Invalid("has only digests; use a file with the token that `token new` printed");
    access.token = *token;
    return absl::OkStatus();
  };
  RETURN_IF_ERROR(
      ReadChosenFile(ChooseFlag(flags, "token_file", token_variable), take_token).status());

  const FlagChoice certificates = ChooseFlag(flags, "tls_cert_file");
  const FlagChoice key = ChooseFlag(flags, "tls_key_file");
  if (certificates.value.has_value() != key.value.has_value()) {
    return Invalid("a client certificate needs both ", certificates.origin, " and ", key.origin);
  }
  grpc::SslCredentialsOptions& files = access.files;
  const auto check_key = [&](const std::string& pem) {
    return CheckKey(pem, files.pem_cert_chain);
  };
  ASSIGN_OR_RETURN(files.pem_root_certs,
                   ReadChosenFile(ChooseFlag(flags, "tls_ca_file"), CheckCertificates));
  ASSIGN_OR_RETURN(files.pem_cert_chain, ReadChosenFile(certificates, CheckCertificates));
  ASSIGN_OR_RETURN(files.pem_private_key, ReadChosenFile(key, check_key));
  access.server_name = ChooseFlag(flags, "tls_server_name").value.value_or("");

  const FlagChoice tls = ChooseFlag(flags, "tls");
  if (tls.value && !absl::SimpleAtob(*tls.value, &access.tls)) {
    return Invalid(tls.origin, " is ", Quoted(*tls.value), "; it must be true or false");
  }
  access.tls |= !files.pem_root_certs.empty() || !files.pem_private_key.empty() ||
                !access.server_name.empty();
  return access;
}

std::string RootCause(const std::string& message) {
  const std::size_t colon = message.rfind(": ");
  return colon == std::string::npos ? message : message.substr(colon + 2);
}

}  // namespace threadmill::service
