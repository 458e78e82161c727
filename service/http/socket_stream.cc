#include "service/http/socket_stream.h"

#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <boost/asio/write.hpp>

#include "service/base/status.h"

namespace threadmill::service {
namespace {

using SocketError = boost::system::error_code;

void SetOptions(int fd) {
  const auto set = [fd](int level, int name, int value) {
    setsockopt(fd, level, name, &value, sizeof(value));
  };
  // A peer that vanishes is noticed within 45 s, as over gRPC. The last option covers the time
  // when data is unacknowledged, in which Linux sends no probes.
  set(SOL_SOCKET, SO_KEEPALIVE, 1);
  set(IPPROTO_TCP, TCP_KEEPIDLE, 15);
  set(IPPROTO_TCP, TCP_KEEPINTVL, 10);
  set(IPPROTO_TCP, TCP_USER_TIMEOUT, 45'000);
  // Otherwise a write ends only when a third of a buffer of megabytes has drained.
  set(IPPROTO_TCP, TCP_NOTSENT_LOWAT, 128 * 1024);
}

auto WithoutErrorCode(SocketStream::Done done) {
  return [done = std::move(done)](SocketError error, std::size_t size) { done(!error, size); };
}

}  // namespace

absl::StatusOr<std::shared_ptr<TlsContext>> MakeTlsContext(const TlsConfig& config) try {
  auto context = std::make_shared<TlsContext>(TlsContext::tls_server);
  SSL_CTX_set_min_proto_version(context->native_handle(), TLS1_2_VERSION);
  SSL_CTX_set_session_id_context(context->native_handle(),
                                 reinterpret_cast<const unsigned char*>("threadmill"), 10);
  context->use_certificate_chain(boost::asio::buffer(config.certificates));
  context->use_private_key(boost::asio::buffer(config.key), TlsContext::pem);
  if (!config.client_ca.empty()) {
    context->add_certificate_authority(boost::asio::buffer(config.client_ca));
    context->set_verify_mode(TlsContext::verify_peer | TlsContext::verify_fail_if_no_peer_cert);
  }
  return context;
} catch (const boost::system::system_error& error) {
  return Invalid(error.what());
}

SocketStream::SocketStream(boost::asio::io_context& io, int fd, std::shared_ptr<TlsContext> tls)
    : socket_(io), context_(std::move(tls)), uses_tls_(context_ != nullptr) {
  SetOptions(fd);
  SocketError error;
  socket_.assign({AF_UNSPEC, 0}, fd, error);  // NOLINT(*-unused-return-value)
  if (error) close(fd);
  if (uses_tls_) tls_ = std::make_unique<boost::asio::ssl::stream<Socket&>>(socket_, *context_);
}

void SocketStream::Greet(std::function<void(Greeting)> done) {
  if (!uses_tls_) return done(Greeting::kDone);
  tls_->async_handshake(
      boost::asio::ssl::stream_base::server, [this, done = std::move(done)](SocketError error) {
        uses_tls_ = error.category() != boost::asio::error::get_ssl_category() ||
                    ERR_GET_REASON(error.value()) != SSL_R_HTTP_REQUEST;
        done(!uses_tls_ ? Greeting::kWasPlainHttp : error ? Greeting::kFailed : Greeting::kDone);
      });
}

void SocketStream::ReadSome(boost::asio::mutable_buffer buffer, Done done) {
  if (uses_tls_) return tls_->async_read_some(buffer, WithoutErrorCode(std::move(done)));
  socket_.async_read_some(buffer, WithoutErrorCode(std::move(done)));
}

void SocketStream::WriteAll(boost::asio::const_buffer buffer, Done done) {
  if (uses_tls_) return boost::asio::async_write(*tls_, buffer, WithoutErrorCode(std::move(done)));
  boost::asio::async_write(socket_, buffer, WithoutErrorCode(std::move(done)));
}

std::size_t SocketStream::Available() const {
  SocketError ignored;
  const std::size_t arrived = socket_.available(ignored);
  if (!uses_tls_) return arrived;
  // A read gives one record at most.
  return std::min<std::size_t>(arrived + SSL_pending(tls_->native_handle()),
                               SSL3_RT_MAX_PLAIN_LENGTH);
}

bool SocketStream::HasPeerLeft() {
  pollfd entry = {socket_.native_handle(), POLLRDHUP, 0};
  return poll(&entry, 1, 0) > 0;
}

void SocketStream::EndOutput() { shutdown(socket_.native_handle(), SHUT_WR); }

void SocketStream::Close() {
  SocketError ignored;
  socket_.close(ignored);  // NOLINT(*-unused-return-value)
}

}  // namespace threadmill::service
