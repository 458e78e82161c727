// Who may connect and call: the contents of the files that `tls` and `auth` name.
#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

namespace threadmill::service {

// Keeps digests, so that the time a comparison takes shows neither a token's text nor its length.
class TokenSet {
 public:
  using Digest = std::array<unsigned char, 32>;
  static Digest DigestOf(std::string_view token);

  void Add(std::string_view token) { digests_.push_back(DigestOf(token)); }
  bool Contains(const Digest& digest) const;
  bool empty() const { return digests_.empty(); }

 private:
  std::vector<Digest> digests_;
};

struct AuthConfig {
  TokenSet clients = {};  // If empty, calls need no token.
  TokenSet admins = {};   // If empty, every client is an admin.
};

// All in PEM.
struct TlsConfig {
  std::string certificates = {};  // If empty, there is no TLS.
  std::string key = {};
  std::string client_ca = {};  // If empty, clients need no certificate.
  bool operator==(const TlsConfig&) const = default;
};

}  // namespace threadmill::service
