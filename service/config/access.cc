#include "service/config/access.h"

#include <openssl/crypto.h>
#include <openssl/evp.h>

#include <cstdlib>

namespace threadmill::service {

TokenSet::Digest TokenSet::DigestOf(std::string_view token) {
  // Looking it up takes a lock, and longer than the digest.
  static const EVP_MD* const kSha256 = EVP_MD_fetch(nullptr, "SHA256", nullptr);
  Digest digest = {};
  // To go on would make all tokens equal.
  if (EVP_Digest(token.data(), token.size(), digest.data(), nullptr, kSha256, nullptr) != 1) {
    std::abort();
  }
  return digest;
}

bool TokenSet::Contains(const Digest& digest) const {
  bool found = false;
  for (const Digest& known : digests_) {
    found |= CRYPTO_memcmp(known.data(), digest.data(), digest.size()) == 0;
  }
  return found;
}

}  // namespace threadmill::service
