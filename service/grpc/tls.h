// TLS whose certificates can change while the server runs.
#pragma once

#include <functional>
#include <memory>

#include <grpcpp/security/server_credentials.h>

#include "service/config/access.h"

namespace threadmill::service {

// `current` is asked at each new connection, on any thread. Whether there is TLS, and whether it is
// mutual, is fixed by its first answer. The result must outlive the server.
std::shared_ptr<grpc::ServerCredentials> MakeCredentials(std::function<TlsConfig()> current);

}  // namespace threadmill::service
