#include <map>
#include <string>
#include <tuple>
#include <vector>

#include <re2/re2.h>

#include "absl/strings/ascii.h"
#include "service/base/text.h"
#include "service/config/access.h"
#include "service/config/address.h"
#include "service/config/sections.h"

namespace threadmill::service {
namespace {

std::string ReadCertificates(const Node& path, Sources& sources) {
  std::string pem = ReadNamedFile(path, sources);
  RequireOfFile(path, CheckCertificates(pem));
  sources.AddCertificateFile(path.text);
  return pem;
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
  RequireOfFile(*key, CheckKey(tls.key, tls.certificates));
  if (const Node* ca = section["client_ca_file"]) tls.client_ca = ReadCertificates(*ca, sources);
  // Not an error: that would block every other change until it is renewed.
  if (IsOutOfDate(tls.certificates)) {
    warnings.push_back(certificates->Describe("has expired or is not yet valid; renew it"));
  }
  return tls;
}

std::string ReadApiAddress(const Node& node, bool may_listen_anywhere) {
  const Address address = node.Check(Address::Parse(node.AsText()));
  if (!address.IsLocal() && !may_listen_anywhere) {
    node.Fail(
        "is beyond loopback, where anyone who can connect could run handlers and shut the "
        "server down; set auth.token_file (--token-file) or tls.client_ca_file, or allow that "
        "with auth: none (--auth none)");
  }
  return address.ToString();
}

void CheckPortsDiffer(const Section& top, const Config& config) {
  std::map<std::string, const char*> keys;
  for (const auto& [key, address] : {std::pair{"listen", config.listen},
                                     {"metrics_listen", config.metrics_listen},
                                     {"http_listen", config.http_listen}}) {
    const auto [other, is_new] = keys.emplace(address, key);
    if (is_new || address.ends_with(":0")) continue;
    top[top[other->second] != nullptr ? other->second : key]->Fail(
        "is ", address, ", but ", other->second, " and ", key, " need a port each");
  }
}

// Gives what the first group of `shape` matches in each.
std::set<std::string> ReadNames(const Node* list, const RE2& shape, const char* example) {
  std::set<std::string> names;
  if (list == nullptr) return names;
  for (const Node& item : list->AsList()) {
    std::string name;
    if (!RE2::FullMatch(absl::AsciiStrToLower(item.AsText()), shape, &name)) {
      item.Fail("is ", Quoted(item.text), "; write ", example);
    }
    names.insert(name);
  }
  return names;
}

}  // namespace

void ReadServer(const Section& top, Sources& sources, Config& config) {
  const Node* auth = top["auth"];
  if (auth != nullptr) config.auth = ReadAuth(*auth, sources);
  if (const Node* tls = top["tls"]) config.tls = ReadTls(*tls, sources, config.warnings);
  // Those two must settle who may call: holders of a token or of a certificate or, in so many
  // words, anyone.
  const bool may_listen_anywhere = config.auth.needs_token() || !config.tls.client_ca.empty() ||
                                   (auth != nullptr && auth->Is("none"));
  if (const Node* node = top["listen"]) config.listen = ReadApiAddress(*node, may_listen_anywhere);
  if (const Node* node = top["http_listen"])
    config.http_listen = ReadApiAddress(*node, may_listen_anywhere);
  if (const Node* node = top["metrics_listen"]) {
    const Address address = node->Check(Address::Parse(node->AsText()));
    if (!address.unix_path.empty()) node->Fail("must be HOST:PORT, which Prometheus can scrape");
    config.metrics_listen = address.ToString();
  }
  CheckPortsDiffer(top, config);
  // A browser leaves out the default port.
  static const RE2 kOrigin(R"((https?://(?:[\w.-]+|\[[[:xdigit:]:]+\])(?::\d+)??)(?::80|:443)?/?)");
  static const RE2 kHost(R"(([\w.-]+)(?::\d+)?)");
  config.http_origins =
      ReadNames(top["http_origins"], kOrigin, "one origin, such as https://app.example");
  config.http_hosts = ReadNames(top["http_hosts"], kHost, "one host's name, such as jobs.example");
  if (const Node* node = top["http_idle_timeout"]) config.http_idle_timeout = node->AsDuration();
  if (const Node* node = top["log_tasks"]) config.log_tasks = node->AsBool();
  if (const Node* node = top["drain_timeout"]) config.drain_timeout = node->AsDuration();
  if (const Node* node = top["max_connection_age"]) config.max_connection_age = node->AsDuration();
  if (const Node* node = top["max_connection_age_grace"]) {
    config.max_connection_age_grace = node->AsDuration();
  }
}

}  // namespace threadmill::service
