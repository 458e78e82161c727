// The console, which needs no token.
#include "service/base/assets.h"
#include "service/http/router.h"

namespace threadmill::service {
namespace {

constexpr const char* kConsolePolicy =
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self' "
    "blob:; "
    "base-uri 'none'; form-action 'self'; frame-ancestors 'none'; require-trusted-types-for "
    "'script'";

}  // namespace

MaybeResponder ServeConsole(Exchange& exchange, const std::string& /*unused*/) {
  const std::string& path = exchange.request().path;
  const char* type = "text/html; charset=utf-8";
  if (path.ends_with(".js")) type = "text/javascript; charset=utf-8";
  if (path.ends_with(".css")) type = "text/css; charset=utf-8";
  if (path.ends_with(".svg")) type = "image/svg+xml";
  exchange.AddHeader("Content-Security-Policy", kConsolePolicy);
  exchange.Respond(200, type, Asset(path == "/" ? "index.html" : path.substr(1)));
  return nullptr;
}

}  // namespace threadmill::service
