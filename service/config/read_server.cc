#include <map>

#include <re2/re2.h>

#include "absl/strings/ascii.h"
#include "service/base/text.h"
#include "service/config/address.h"
#include "service/config/sections.h"

namespace threadmill::service {
namespace {

Address ReadAddress(const Node& node) {
  const absl::StatusOr<Address> address = Address::Parse(node.AsText());
  if (!address.ok()) node.Fail(address.status().message());
  return *address;
}

std::string ReadDoor(const Node& node, bool may_listen_anywhere) {
  const Address address = ReadAddress(node);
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
  const bool may_listen_anywhere = ReadAccess(top, sources, config);
  if (const Node* node = top["listen"]) config.listen = ReadDoor(*node, may_listen_anywhere);
  if (const Node* node = top["http_listen"])
    config.http_listen = ReadDoor(*node, may_listen_anywhere);
  if (const Node* node = top["metrics_listen"]) {
    const Address address = ReadAddress(*node);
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
  if (const Node* node = top["drain_timeout"]) config.drain_timeout = node->AsDuration();
  if (const Node* node = top["max_connection_age"]) config.max_connection_age = node->AsDuration();
  if (const Node* node = top["max_connection_age_grace"]) {
    config.max_connection_age_grace = node->AsDuration();
  }
}

}  // namespace threadmill::service
