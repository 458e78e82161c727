// Who may connect and call: the contents of the files that `tls` and `auth` name.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace threadmill::service {

std::string Sha256(std::string_view bytes);

// Keeps digests, so that the time a comparison takes shows neither a token's text nor its length.
class TokenSet {
 public:
  void Add(std::string_view token) { digests_.push_back(Sha256(token)); }
  bool Contains(const std::string& digest) const;
  bool empty() const { return digests_.empty(); }

 private:
  std::vector<std::string> digests_;
};

struct AuthConfig {
  TokenSet clients = {};  // If empty, calls need no token.
  TokenSet admins = {};   // If empty, every client is an admin.
  TokenSet viewers = {};  // They may only read.
  TokenSet workers = {};  // They may only work. Where there is any token, no other kind may.

  bool has_tokens() const { return !clients.empty() || !admins.empty() || !workers.empty(); }
};

// All in PEM.
struct TlsConfig {
  std::string certificates = {};  // If empty, there is no TLS.
  std::string key = {};
  std::string client_ca = {};  // If empty, clients need no certificate.
  bool operator==(const TlsConfig&) const = default;
};

// These check those contents, for the server and its clients. An error reads on from
// the file's name, and never quotes the file.

// One token a line, and at least one. A BOM, blank lines and space around a token are dropped.
absl::StatusOr<std::vector<std::string>> ParseTokens(const std::string& content);

// One or more certificates, in PEM.
absl::Status CheckCertificates(const std::string& pem);

// That `key` is an unencrypted PEM key, and fit to be used with the first of `certificates`, which
// `CheckCertificates` has passed.
absl::Status CheckKey(const std::string& key, const std::string& certificates);

// Whether the first of `certificates` is outside its dates.
bool IsOutOfDate(const std::string& certificates);

// Guards against a secret being given, and then shown, in place of a file's name.
absl::Status CheckIsPath(const std::string& text);

}  // namespace threadmill::service
