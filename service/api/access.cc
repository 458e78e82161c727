#include "service/api/access.h"

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "service/model/refusal.h"

namespace threadmill::service {
namespace {

// Empty if there is none.
absl::string_view BearerToken(absl::string_view value) {
  constexpr absl::string_view kScheme = "Bearer ";
  if (!absl::StartsWithIgnoreCase(value, kScheme)) return {};
  return absl::StripAsciiWhitespace(value.substr(kScheme.size()));
}

constexpr const char* kOnlyWorkersWork = "only a token of auth.worker_token_file can work";

absl::StatusOr<ClientRef> AuthorizeClient(Access needed, const ClientRef& client) {
  if (needed == Access::kReader || needed == Access::kClient) return client;
  if (needed == Access::kWorker) return Refuse(Reason::kWrongTokenKind, kOnlyWorkersWork);
  return Refuse(Reason::kNotAdmin,
                "only the server's operator may make this call, and the token is that of client ",
                client->name);
}

}  // namespace

absl::StatusOr<ClientRef> Authorize(Access needed, std::string_view authorization,
                                    const AuthConfig& auth) {
  const bool admins_only = needed == Access::kAdmin && !auth.admins.empty();
  const bool workers_only = needed == Access::kWorker && auth.has_tokens();
  if (needed == Access::kAnyone || (!auth.needs_token() && !admins_only && !workers_only))
    return nullptr;
  const absl::string_view token = BearerToken({authorization.data(), authorization.size()});
  if (token.empty()) {
    return Refuse(Reason::kBadToken, "this call needs ",
                  admins_only    ? "the admin"
                  : workers_only ? "a worker"
                                 : "a",
                  " token; send it as `authorization: Bearer TOKEN`, or with --token-file");
  }
  const std::string digest = Sha256({token.data(), token.size()});
  if (const auto name = auth.client_names.find(digest); name != auth.client_names.end())
    return AuthorizeClient(needed, auth.clients.at(name->second));
  const bool is_admin = auth.admins.Contains(digest);
  const bool is_viewer = auth.viewers.Contains(digest);
  const bool is_worker = auth.workers.Contains(digest);
  if (!is_admin && !is_viewer && !is_worker && !auth.operators.Contains(digest))
    return Refuse(Reason::kBadToken, "the token is not one that this server accepts");
  if (is_worker != workers_only) {
    return Refuse(Reason::kWrongTokenKind,
                  is_worker ? "a worker token can do nothing but work" : kOnlyWorkersWork);
  }
  if (is_admin || is_worker) return nullptr;
  if (admins_only) return Refuse(Reason::kNotAdmin, "this call needs the admin token");
  if (is_viewer && needed > Access::kViewer)
    return Refuse(Reason::kReadOnly, "this token may only read");
  return nullptr;
}

}  // namespace threadmill::service
