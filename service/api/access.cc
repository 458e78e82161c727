// Whether a call's token lets it in.
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "service/api/call.h"
#include "service/model/refusal.h"

namespace threadmill::service {
namespace {

// Empty if there is none.
absl::string_view BearerToken(absl::string_view value) {
  constexpr absl::string_view kScheme = "Bearer ";
  if (!absl::StartsWithIgnoreCase(value, kScheme)) return {};
  return absl::StripAsciiWhitespace(value.substr(kScheme.size()));
}

}  // namespace

absl::Status Authorize(Access needed, std::string_view authorization, const AuthConfig& auth) {
  const bool admins_only = needed == Access::kAdmin && !auth.admins.empty();
  if (needed == Access::kAnyone || (auth.clients.empty() && !admins_only)) return absl::OkStatus();
  const absl::string_view token = BearerToken({authorization.data(), authorization.size()});
  if (token.empty()) {
    return Refuse(Reason::kBadToken, "this call needs ", admins_only ? "the admin" : "a",
                  " token; send it as `authorization: Bearer TOKEN`, or with --token-file");
  }
  const std::string digest = Sha256({token.data(), token.size()});
  if (auth.admins.Contains(digest)) return absl::OkStatus();
  const bool is_viewer = auth.viewers.Contains(digest);
  if (!is_viewer && !auth.clients.Contains(digest)) {
    return Refuse(Reason::kBadToken, "the token is not one that this server accepts");
  }
  if (admins_only) return Refuse(Reason::kNotAdmin, "this call needs the admin token");
  if (is_viewer && needed > Access::kViewer)
    return Refuse(Reason::kReadOnly, "this token may only read");
  return absl::OkStatus();
}

}  // namespace threadmill::service
