#include <set>

#include <curl/curl.h>
#include <re2/re2.h>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/strip.h"
#include "service/base/text.h"
#include "service/config/access.h"
#include "service/config/sections.h"

namespace threadmill::service {
namespace {

// What HTTP allows in a method or a header's name.
bool IsToken(const std::string& text) {
  static const RE2 kToken(R"([\w!#$%&'*+.^`|~-]+)");
  return RE2::FullMatch(text, kToken);
}

}  // namespace

// Errors leave the URL out, since it may hold a password.
std::string ReadUrl(const Node& node) {
  static const RE2 kScheme("(?is)https?://.*");
  if (!RE2::FullMatch(node.AsText(), kScheme)) node.Fail("must begin with http:// or https://");
  const Owned<CURLU, curl_url_cleanup> url(curl_url());
  const CURLUcode error = curl_url_set(url.get(), CURLUPART_URL, node.text.c_str(), 0);
  if (error != CURLUE_OK) node.Fail("is not a URL: ", curl_url_strerror(error));
  return node.text;
}

StringMap ReadHeaders(const Node& node, Sources& sources) {
  StringMap headers;
  std::set<std::string> names;
  for (const Node& header : node.AsMap()) {
    if (!IsToken(header.key)) header.Fail("is not a header's name");
    if (!names.insert(absl::AsciiStrToLower(header.key)).second) header.Fail("is a duplicate key");
    const std::string& value = headers[header.key] = ReadSecret(header, sources);
    if (value.find_first_of("\r\n") != std::string::npos) header.Fail("holds a line break");
  }
  return headers;
}

HttpConfig ReadHttp(const Node& node, Sources& sources) {
  if (node.kind != Node::Kind::kMap) return {.url = ReadUrl(node)};
  const Section http(node, {"url", "method", "headers", "ca_file", "signing_secret"});
  if (http["url"] == nullptr) node.Fail("needs a url");
  HttpConfig config = {.url = ReadUrl(*http["url"])};
  if (const Node* method = http["method"]) {
    config.method = absl::AsciiStrToUpper(method->AsText());
    if (!IsToken(config.method)) method->Fail("is ", Quoted(method->text), ", not an HTTP method");
  }
  if (const Node* headers = http["headers"]) config.headers = ReadHeaders(*headers, sources);
  if (const Node* secret = http["signing_secret"]) {
    const std::string text = ReadSecret(*secret, sources);
    if (!absl::Base64Unescape(absl::StripPrefix(text, "whsec_"), &config.signing_key) ||
        config.signing_key.size() < 24) {
      secret->Fail(
          "must be whsec_ and then at least 24 bytes in base64, as from: openssl rand -base64 32");
    }
  }
  if (const Node* ca_file = http["ca_file"]) {
    config.ca_file = ca_file->AsText();
    const absl::Status sound = CheckCertificates(ReadFileAt(*ca_file, sources));
    if (!sound.ok()) ca_file->Fail(sound.message());
    sources.AddCertificateFile(config.ca_file);
  }
  return config;
}

}  // namespace threadmill::service
