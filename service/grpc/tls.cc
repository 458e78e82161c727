#include "service/grpc/tls.h"

#include <string>
#include <utility>

#include <grpc/grpc.h>
#include <grpc/grpc_security.h>
#include <grpcpp/version_info.h>

#if GRPC_CPP_VERSION_MINOR >= 64
#include <grpc/credentials.h>
#endif

#include "service/base/fd.h"
#include "service/base/mutex.h"

namespace threadmill::service {
namespace {

// gRPC's C++ API can only rotate by watching files itself, which would serve certificates that a
// reload has refused. Its C API asks a function instead.
class RotatingCredentials final : public grpc::ServerCredentials {
 public:
  explicit RotatingCredentials(std::function<TlsConfig()> current)
      :
#if GRPC_CPP_VERSION_MINOR >= 64
        ServerCredentials(nullptr),  // Only the methods overridden here would use them.
#endif
        current_(std::move(current)) {
  }

  void SetAuthMetadataProcessor(const std::shared_ptr<grpc::AuthMetadataProcessor>&) override {}

 private:
  int AddPortToServer(const std::string& address, grpc_server* server) override {
    const auto clients = current_().client_ca.empty()
                             ? GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE
                             : GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY;
    const auto fetch = [](void* self, grpc_ssl_server_certificate_config** config) {
      return static_cast<RotatingCredentials*>(self)->Fetch(*config);
    };
    const Owned<grpc_server_credentials, grpc_server_credentials_release> credentials(
        grpc_ssl_server_credentials_create_with_options(
            grpc_ssl_server_credentials_create_options_using_config_fetcher(clients, fetch, this)));
    return grpc_server_add_http2_port(server, address.c_str(), credentials.get());
  }

  grpc_ssl_certificate_config_reload_status Fetch(grpc_ssl_server_certificate_config*& config) {
    const Lock lock(mutex_);
    if (const TlsConfig before = std::exchange(served_, current_()); before == served_) {
      return GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_UNCHANGED;
    }
    const grpc_ssl_pem_key_cert_pair pair = {served_.key.c_str(), served_.certificates.c_str()};
    // gRPC aborts if it is given no authority, even when it asks clients for no certificate.
    const std::string& ca = served_.client_ca.empty() ? served_.certificates : served_.client_ca;
    config = grpc_ssl_server_certificate_config_create(ca.c_str(), &pair, 1);
    return GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_NEW;
  }

  const std::function<TlsConfig()> current_;
  Mutex mutex_;
  TlsConfig served_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace

std::shared_ptr<grpc::ServerCredentials> MakeCredentials(std::function<TlsConfig()> current) {
  if (current().certificates.empty()) return grpc::InsecureServerCredentials();
  return std::make_shared<RotatingCredentials>(std::move(current));
}

}  // namespace threadmill::service
