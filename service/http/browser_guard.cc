#include "service/http/browser_guard.h"

#include <arpa/inet.h>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "service/base/text.h"

namespace threadmill::service {
namespace {

// Another site can point its own name at this server, but not one of these.
bool IsOwnHost(const std::string& header, const Config& config) {
  if (header.starts_with('[')) return true;
  const std::string name = absl::AsciiStrToLower(header.substr(0, header.find(':')));
  in_addr ignored = {};
  return name.empty() || name == "localhost" || config.http_hosts.contains(name) ||
         inet_pton(AF_INET, name.c_str(), &ignored) == 1;
}

bool IsListed(const HttpRequest& request, const Config& config) {
  return config.http_origins.contains(absl::AsciiStrToLower(request.Header("origin")));
}

// Browsers send Sec-Fetch-Site only to secure origins and loopback. It holds behind any proxy.
bool IsFromAnotherOrigin(const HttpRequest& request) {
  const std::string& site = request.Header("sec-fetch-site");
  const bool follows_link =
      request.method == "GET" && request.Header("sec-fetch-dest") == "document";
  if (!site.empty()) return site != "same-origin" && site != "none" && !follows_link;
  const std::string& origin = request.Header("origin");
  return !origin.empty() && !absl::EndsWithIgnoreCase(origin, "://" + request.Header("host"));
}

}  // namespace

std::optional<Problem> CheckBrowserRules(const HttpRequest& request, const Config& config) {
  const std::string& host = request.Header("host");
  if (!config.auth.needs_token() && config.tls.key.empty() && !IsOwnHost(host, config)) {
    return Problem{
        403, "HOST_NOT_ALLOWED",
        absl::StrCat(
            "Host is ", Quoted(host),
            "; with no tokens or TLS, it must be an IP address, localhost or in http_hosts")};
  }
  if (!IsFromAnotherOrigin(request) || IsListed(request, config)) return std::nullopt;
  return Problem{403, "ORIGIN_NOT_ALLOWED",
                 "a page of another origin made this request, and http_origins does not list it"};
}

bool AllowOrigin(Exchange& exchange, const Config& config) {
  const HttpRequest& request = exchange.request();
  if (!IsListed(request, config)) {
    exchange.AddHeader("Cross-Origin-Resource-Policy", "same-origin");
    return false;
  }
  exchange.AddHeader("Access-Control-Allow-Origin", request.Header("origin"));
  exchange.AddHeader("Access-Control-Expose-Headers", "*");
  if (request.method != "OPTIONS") return false;
  exchange.AddHeader("Access-Control-Allow-Methods", "GET, POST, DELETE");
  exchange.AddHeader("Access-Control-Allow-Headers", "Authorization, *");
  exchange.AddHeader("Access-Control-Max-Age", "600");
  exchange.Respond(204, nullptr, "");
  return true;
}

}  // namespace threadmill::service
