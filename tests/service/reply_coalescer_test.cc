// Finding and corking a client's socket, on loopback.
#include "service/grpc/reply_coalescer.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include "service/base/fd.h"
#include "tests/service/service_fixture.h"

namespace threadmill::service {
namespace {

class ReplyCoalescerTest : public testing::Test {
 protected:
  struct Connection {
    Fd client;
    Fd server;
    int port;
  };

  Connection Connect() {
    sockaddr_in address = {};
    address.sin_family = AF_INET;
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    auto* const generic = reinterpret_cast<sockaddr*>(&address);
    socklen_t size = sizeof(address);
    const Fd listener = Must(Fd::From(socket(AF_INET, SOCK_STREAM, 0), "socket"));
    Fd client = Must(Fd::From(socket(AF_INET, SOCK_STREAM, 0), "socket"));
    EXPECT_TRUE(bind(listener.get(), generic, size) == 0 && listen(listener.get(), 1) == 0 &&
                getsockname(listener.get(), generic, &size) == 0 &&
                connect(client.get(), generic, size) == 0);
    Fd server = Must(Fd::From(accept(listener.get(), generic, &size), "accept"));
    table.OnAccepted(server.get());
    return {std::move(client), std::move(server), ntohs(address.sin_port)};
  }

  static bool IsCorked(const Connection& connection) {
    int value = 0;
    socklen_t size = sizeof(value);
    getsockopt(connection.server.get(), IPPROTO_TCP, TCP_CORK, &value, &size);
    return value != 0;
  }

  ConnectionTable table;
  ReplyCoalescer replies{table};
};

TEST_F(ReplyCoalescerTest, ASocketIsCorkedFromItsSecondReplyUntilTheLast) {
  const Connection connection = Connect();
  for (int round = 0; round < 2; ++round) {
    replies.Coalesce([&] {
      replies.BeforeReply(connection.port);
      EXPECT_FALSE(IsCorked(connection));
      replies.BeforeReply(connection.port);
      EXPECT_TRUE(IsCorked(connection));
    });
    EXPECT_FALSE(IsCorked(connection));
  }
}

TEST_F(ReplyCoalescerTest, AClosedSocketIsNotFound) {
  Connection connection = Connect();
  EXPECT_THAT(table.SocketsFrom(connection.port), testing::ElementsAre(connection.server.get()));
  connection.server = {};
  EXPECT_THAT(table.SocketsFrom(connection.port), testing::IsEmpty());
}

}  // namespace
}  // namespace threadmill::service
