#include "service/config/access.h"

#include <openssl/crypto.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "service/base/fd.h"
#include "service/base/status.h"

namespace threadmill::service {
namespace {

// gRPC refuses a call whose headers pass 8 KiB.
constexpr std::size_t kLongestToken = 4096;
constexpr std::size_t kTokenBytes = 32;
constexpr std::size_t kDigestDigits = 64;

using Reader = Owned<BIO, BIO_free>;
using Certificate = Owned<X509, X509_free>;

// It stops at a NUL, as gRPC will.
Reader Open(const std::string& pem) { return Reader(BIO_new_mem_buf(pem.c_str(), -1)); }

// Without this, OpenSSL would ask at the terminal.
int NoPassphrase(char* /*buffer*/, int /*size*/, int /*writing*/, void* /*data*/) { return -1; }

Certificate Next(const Reader& reader) {
  return Certificate(PEM_read_bio_X509(reader.get(), nullptr, NoPassphrase, nullptr));
}

// gRPC would take an error left in the thread's queue for its own.
struct ErrorScope {
  ErrorScope() { ERR_clear_error(); }
  ~ErrorScope() { ERR_clear_error(); }
};

// In any letter case: a digest that passed for a token would let in whoever reads the file.
bool ConsumeDigestPrefix(absl::string_view& line) {
  if (!absl::StartsWithIgnoreCase(line, kDigestPrefix)) return false;
  line.remove_prefix(absl::string_view(kDigestPrefix).size());
  return true;
}

}  // namespace

std::string DigestOfLine(const std::string& line) {
  absl::string_view digits = line;
  return ConsumeDigestPrefix(digits) ? absl::HexStringToBytes(digits) : Sha256(line);
}

absl::StatusOr<std::string> MakeToken() {
  std::string random(kTokenBytes, '\0');
  if (getentropy(random.data(), random.size()) != 0) return SystemError("getentropy");
  return absl::BytesToHexString(random);
}

bool AuthConfig::IsOpenToClients(const std::string& handler) const {
  return std::ranges::any_of(clients,
                             [&](const auto& client) { return client.second->MayUse(handler); });
}

absl::StatusOr<std::vector<std::string>> ParseTokens(const std::string& content) {
  std::vector<std::string> tokens;
  int number = 0;
  for (absl::string_view line : absl::StrSplit(absl::StripPrefix(content, "\xef\xbb\xbf"), '\n')) {
    ++number;
    line = absl::StripAsciiWhitespace(line);
    if (line.size() > kLongestToken || !std::ranges::all_of(line, absl::ascii_isgraph)) {
      return Invalid("has no token on line ", number, "; a token is up to ", kLongestToken,
                     " printable ASCII characters, with no spaces");
    }
    if (absl::string_view digits = line;
        ConsumeDigestPrefix(digits) &&
        (digits.size() != kDigestDigits || !std::ranges::all_of(digits, absl::ascii_isxdigit))) {
      return Invalid("has no digest on line ", number, "; write ", kDigestDigits,
                     " hex digits after ", kDigestPrefix);
    }
    if (!line.empty()) tokens.emplace_back(line);
  }
  if (tokens.empty()) return Invalid("is empty; make a token with: threadmill token new FILE");
  if (tokens.size() > kMostTokens) return Invalid("has more than ", kMostTokens, " tokens");
  return tokens;
}

absl::Status CheckCertificates(const std::string& pem) {
  const ErrorScope scope;
  const Reader reader = Open(pem);
  int count = 0;
  while (Next(reader)) ++count;
  if (ERR_GET_REASON(ERR_peek_last_error()) != PEM_R_NO_START_LINE) {
    return Invalid("is damaged at certificate ", count + 1);
  }
  return count > 0 ? absl::OkStatus() : Invalid("holds no certificate in PEM format");
}

absl::Status CheckKey(const std::string& key, const std::string& certificates) {
  const ErrorScope scope;
  const Owned<EVP_PKEY, EVP_PKEY_free> parsed(
      PEM_read_bio_PrivateKey(Open(key).get(), nullptr, NoPassphrase, nullptr));
  if (!parsed) {
    return Invalid(absl::StrContains(key, "ENCRYPTED")
                       ? "is encrypted; remove its passphrase with openssl pkey"
                       : "holds no private key in PEM format");
  }
  const Certificate certificate = Next(Open(certificates));
  if (X509_check_private_key(certificate.get(), parsed.get()) != 1) {
    return Invalid("is not the key of the first certificate in its certificate file");
  }
  const Owned<SSL_CTX, SSL_CTX_free> trial(SSL_CTX_new(TLS_method()));
  if (SSL_CTX_use_certificate(trial.get(), certificate.get()) != 1) {
    return Invalid("or its certificate is too weak for OpenSSL, or of a kind that TLS cannot use");
  }
  return absl::OkStatus();
}

bool IsOutOfDate(const std::string& certificates) {
  const Certificate certificate = Next(Open(certificates));
  return X509_cmp_timeframe(nullptr, X509_get0_notBefore(certificate.get()),
                            X509_get0_notAfter(certificate.get())) != 0;
}

absl::Status CheckIsPath(const std::string& text) {
  if (!text.empty() && !absl::StrContains(text, "-----BEGIN")) return absl::OkStatus();
  return Invalid("must be the name of a file");
}

std::string Sha256(std::string_view bytes) {
  // Looking it up takes a lock, and longer than the digest.
  static const EVP_MD* const kSha256 = EVP_MD_fetch(nullptr, "SHA256", nullptr);
  std::string digest(32, 0);
  auto* const out = reinterpret_cast<unsigned char*>(digest.data());
  // To go on would make all tokens equal.
  if (EVP_Digest(bytes.data(), bytes.size(), out, nullptr, kSha256, nullptr) != 1) {
    std::abort();
  }
  return digest;
}

bool TokenSet::Contains(const std::string& digest) const {
  bool found = false;
  for (const std::string& known : digests_) {
    found |= CRYPTO_memcmp(known.data(), digest.data(), digest.size()) == 0;
  }
  return found;
}

}  // namespace threadmill::service
