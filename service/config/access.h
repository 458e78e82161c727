// Who may connect and call: the contents of the files that `tls` and `auth` name.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "service/base/shares.h"

namespace threadmill::service {

std::string Sha256(std::string_view bytes);

// A line of a token file that begins so has a token's digest, in hex.
inline constexpr const char* kDigestPrefix = "sha256:";
inline constexpr std::size_t kMostTokens = 64;  // In one file.

// The digest that a line from `ParseTokens` stands for.
std::string DigestOfLine(const std::string& line);
// 256 random bits, in hex.
absl::StatusOr<std::string> MakeToken();

// Keeps digests, so that the time a comparison takes shows neither a token's text nor its length.
class TokenSet {
 public:
  // Takes a line from `ParseTokens`.
  void Add(const std::string& line) { digests_.push_back(DigestOfLine(line)); }
  bool Contains(const std::string& digest) const;
  bool empty() const { return digests_.empty(); }

 private:
  std::vector<std::string> digests_;
};

// A named client: an entry of `auth.clients`, or the workers of an app that serves one.
struct ClientConfig {
  bool MayUse(const std::string& handler) const { return !handlers || handlers->contains(handler); }

  std::string name;
  std::string token_file = {};                         // Empty for an app.
  std::optional<std::set<std::string>> handlers = {};  // All, if it is not set.
  bool shows_logs = false;
  std::int64_t max_connections = 1024;
};

// Null stands for a caller that is no named client.
using ClientRef = std::shared_ptr<const ClientConfig>;

// The named client as which an app's workers call the server. No entry of `auth.clients` can have
// such a name.
inline std::string ClientOfApp(const std::string& app) { return "app:" + app; }

struct AuthConfig {
  bool needs_token() const { return !operators.empty() || has_clients_key; }
  bool has_tokens() const { return needs_token() || !admins.empty() || !workers.empty(); }
  // Whether any named client may use that handler.
  bool IsOpenToClients(const std::string& handler) const;

  TokenSet operators = {};  // Those of `token_file`.
  TokenSet admins = {};     // If empty, every operator is an admin.
  TokenSet viewers = {};    // They may only read.
  TokenSet workers = {};    // They may only work. Where there is any token, no other kind may.
  // It stays true when the last client is removed, which must not open the server to all.
  bool has_clients_key = false;
  std::map<std::string, ClientRef> clients = {};
  std::map<std::string, std::string> client_names = {};  // By the digests of their tokens.
  Shares shares = {};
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

// One token or digest a line, and at least one. A BOM, blank lines and space around a token are
// dropped.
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
