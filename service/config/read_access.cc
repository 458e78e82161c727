#include <string>
#include <vector>

#include "service/base/text.h"
#include "service/config/access.h"
#include "service/config/sections.h"

namespace threadmill::service {
namespace {

std::string ReadNamedFile(const Node& path, Sources& sources) {
  if (const absl::Status named = CheckIsPath(path.AsText()); !named.ok())
    path.Fail(named.message());
  return ReadFileAt(path, sources);
}

void Require(const Node& path, const absl::Status& check) {
  if (!check.ok()) path.Fail("is ", Quoted(path.text), ", which ", check.message());
}

std::vector<std::string> ReadTokens(const Node* path, Sources& sources) {
  if (path == nullptr) return {};
  const auto tokens = ParseTokens(ReadNamedFile(*path, sources));
  Require(*path, tokens.status());
  return *tokens;
}

std::string ReadCertificates(const Node& path, Sources& sources) {
  std::string pem = ReadNamedFile(path, sources);
  Require(path, CheckCertificates(pem));
  return pem;
}

AuthConfig ReadAuth(const Node& node, Sources& sources) {
  if (node.Is("none")) return {};
  // The value is not shown, since it may be a token.
  if (node.kind != Node::Kind::kMap || node.children.empty()) {
    node.Fail("must be none, or have token_file, admin_token_file or both");
  }
  const Section section(node, {"token_file", "admin_token_file", "viewer_token_file"});
  AuthConfig auth;
  for (const std::string& token : ReadTokens(section["token_file"], sources)) {
    auth.clients.Add(token);
  }
  for (const std::string& token : ReadTokens(section["admin_token_file"], sources)) {
    if (auth.clients.Contains(Sha256(token))) {
      section["admin_token_file"]->Fail(
          "shares a token with token_file, which makes those clients admins; give it its own");
    }
    auth.admins.Add(token);
  }
  const Node* viewers = section["viewer_token_file"];
  if (viewers != nullptr && auth.clients.empty()) {
    viewers->Fail("needs token_file, or a caller with no token could do more than a viewer");
  }
  for (const std::string& token : ReadTokens(viewers, sources)) {
    if (auth.clients.Contains(Sha256(token)) || auth.admins.Contains(Sha256(token))) {
      viewers->Fail(
          "shares a token with another file, which lets those viewers write; give it its own");
    }
    auth.viewers.Add(token);
  }
  return auth;
}

TlsConfig ReadTls(const Node& node, Sources& sources, std::vector<std::string>& warnings) {
  const Section section(node, {"cert_file", "key_file", "client_ca_file"});
  const Node* certificates = section["cert_file"];
  const Node* key = section["key_file"];
  if (certificates == nullptr || key == nullptr) {
    node.Fail("needs both cert_file and key_file (--tls-cert-file and --tls-key-file)");
  }
  TlsConfig tls = {.certificates = ReadCertificates(*certificates, sources),
                   .key = ReadNamedFile(*key, sources)};
  Require(*key, CheckKey(tls.key, tls.certificates));
  if (const Node* ca = section["client_ca_file"]) tls.client_ca = ReadCertificates(*ca, sources);
  // Not an error: that would block every other change until it is renewed.
  if (IsOutOfDate(tls.certificates)) {
    warnings.push_back(certificates->Describe("has expired or is not yet valid; renew it"));
  }
  return tls;
}

}  // namespace

bool ReadAccess(const Section& top, Sources& sources, Config& config) {
  const Node* auth = top["auth"];
  if (auth != nullptr) config.auth = ReadAuth(*auth, sources);
  if (const Node* tls = top["tls"]) config.tls = ReadTls(*tls, sources, config.warnings);
  return !config.auth.clients.empty() || !config.tls.client_ca.empty() ||
         (auth != nullptr && auth->Is("none"));
}

}  // namespace threadmill::service
