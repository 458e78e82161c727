// A connected socket, with TLS or without.
#pragma once

#include <boost/asio/generic/stream_protocol.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ssl/context.hpp>
#include <boost/asio/ssl/stream.hpp>
#include <functional>
#include <memory>

#include "absl/status/statusor.h"
#include "service/config/access.h"

namespace threadmill::service {

using TlsContext = boost::asio::ssl::context;

absl::StatusOr<std::shared_ptr<TlsContext>> MakeTlsContext(const TlsConfig& config);

// One read and one write may be under way at a time. It must outlast both.
class SocketStream {
 public:
  using Done = std::function<void(bool ok, std::size_t size)>;
  enum class Greeting : std::uint8_t { kDone, kFailed, kWasPlainHttp };

  // It takes over `fd`. `tls` may be null.
  SocketStream(boost::asio::io_context& io, int fd, std::shared_ptr<TlsContext> tls);

  // After `kWasPlainHttp` it goes on without TLS.
  void Greet(std::function<void(Greeting)> done);
  void ReadSome(boost::asio::mutable_buffer buffer, Done done);
  void WriteAll(boost::asio::const_buffer buffer, Done done);
  // About how many bytes a read would get without waiting.
  std::size_t Available() const;
  // Also while its input is unread.
  bool HasPeerLeft();
  void EndOutput();
  void Close();

 private:
  using Socket = boost::asio::generic::stream_protocol::socket;

  Socket socket_;
  const std::shared_ptr<TlsContext> context_;
  std::unique_ptr<boost::asio::ssl::stream<Socket&>> tls_;
  bool uses_tls_;
};

}  // namespace threadmill::service
