// Gearman's binary protocol on one connection. Packets that are queued together leave in one write.
#pragma once

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cstdint>
#include <cstring>
#include <initializer_list>
#include <string>
#include <string_view>

#include "driver/protocol.h"

namespace threadmill::benchmarks {

class GearmanConnection {
 public:
  enum class Type : std::uint32_t {
    kCanDo = 1,
    kPreSleep = 4,
    kNoop = 6,
    kSubmitJob = 7,
    kJobCreated = 8,
    kGrabJob = 9,
    kNoJob = 10,
    kJobAssign = 11,
    kWorkComplete = 13,
  };

  struct Packet {
    Type type;
    std::string_view body;  // Valid until the next `Receive`.

    // Removes the first argument from `body`. The last argument is what then remains.
    std::string_view TakeArgument() {
      const std::size_t end = body.find('\0');
      if (end == std::string_view::npos) Fail("a packet from gearmand lacks an argument");
      const std::string_view argument = body.substr(0, end);
      body.remove_prefix(end + 1);
      return argument;
    }
  };

  explicit GearmanConnection(in_port_t port) : fd_(socket(AF_INET, SOCK_STREAM, 0)) {
    sockaddr_in address = {};
    address.sin_family = AF_INET;
    address.sin_port = htons(port);
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    const int on = 1;
    if (setsockopt(fd_, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)) != 0 ||
        connect(fd_, reinterpret_cast<const sockaddr*>(&address), sizeof(address)) != 0) {
      Fail("cannot connect to gearmand");
    }
  }
  GearmanConnection(const GearmanConnection&) = delete;
  GearmanConnection& operator=(const GearmanConnection&) = delete;
  ~GearmanConnection() { close(fd_); }

  void Queue(Type type, std::initializer_list<std::string_view> arguments = {}) {
    const std::size_t start = unsent_.size();
    unsent_.append(sizeof(Header), '\0');
    for (const std::string_view argument : arguments) unsent_.append(argument).push_back('\0');
    if (!std::empty(arguments)) unsent_.pop_back();
    const Header header = {.type = htonl(static_cast<std::uint32_t>(type)),
                           .size = htonl(unsent_.size() - start - sizeof(Header))};
    std::memcpy(&unsent_[start], &header, sizeof(header));
  }

  // Sends what is queued only when it has to wait, so that one write answers a whole read.
  Packet Receive() {
    Header header;
    std::memcpy(&header, Take(sizeof(header)).data(), sizeof(header));
    return {static_cast<Type>(ntohl(header.type)), Take(ntohl(header.size))};
  }

 private:
  struct Header {
    std::array<char, 4> magic = {'\0', 'R', 'E', 'Q'};
    std::uint32_t type = 0;
    std::uint32_t size = 0;
  };

  std::string_view Take(std::size_t size) {
    while (received_.size() - taken_ < size) Exchange();
    taken_ += size;
    return std::string_view(received_).substr(taken_ - size, size);
  }

  void Exchange() {
    if (!unsent_.empty() && write(fd_, unsent_.data(), unsent_.size()) != std::ssize(unsent_)) {
      Fail("cannot write to gearmand");
    }
    unsent_.clear();
    std::array<char, 65536> buffer;
    const ssize_t count = read(fd_, buffer.data(), buffer.size());
    if (count <= 0) Fail("gearmand closed the connection");
    received_.erase(0, taken_).append(buffer.data(), count);
    taken_ = 0;
  }

  const int fd_;
  std::string unsent_;
  std::string received_;
  std::size_t taken_ = 0;
};

}  // namespace threadmill::benchmarks
