// Checking the contents of token, certificate and key files, for the server and its clients.
// An error reads on from the file's name, and never quotes the file.
#pragma once

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace threadmill::service {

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
