// The HTTP door's time limits, on a real socket and the manual clock.
#include <arpa/inet.h>
#include <sys/socket.h>

#include "service/base/poll.h"
#include "service/config/address.h"
#include "service/http/http_server.h"
#include "tests/service/service_fixture.h"

namespace threadmill::service {
namespace {

class HttpDoorTest : public ServiceTest {
 protected:
  explicit HttpDoorTest(const std::string& yaml = "{}") {
    Start(yaml);
    server_ = Must(HttpServer::Start("127.0.0.1:0", api(), metrics_));
    const int port = Must(Address::Parse(server_->address())).port;
    const sockaddr_in to = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {}};
    EXPECT_EQ(connect(client_.get(), reinterpret_cast<const sockaddr*>(&to), sizeof(to)), 0);
  }

  void Send(const std::string& text) {
    EXPECT_THAT(WriteAll(client_.get(), "socket", text), test::IsOk());
  }

  // Lets time pass, a tick of the server at a time, and returns how much it took.
  int SecondsUntilClosed() {
    int passed = 0;
    while (Eventually([&] { return Receive() || clock().HasDeadline(seconds(1), seconds(1)); }) &&
           !is_closed_) {
      clock().Advance(seconds(1));
      ++passed;
    }
    return passed;
  }
  const std::string& received() const { return received_; }

 private:
  bool Receive() {
    std::array<char, 4096> bytes = {};
    const ssize_t size = recv(client_.get(), bytes.data(), bytes.size(), MSG_DONTWAIT);
    received_.append(bytes.data(), std::max<ssize_t>(size, 0));
    return is_closed_ |= size == 0;
  }

  HttpMetrics metrics_;
  std::unique_ptr<HttpServer> server_;
  const Fd client_ = Must(Fd::From(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), "socket"));
  std::string received_;
  bool is_closed_ = false;
};

using testing::HasSubstr;

TEST_F(HttpDoorTest, HeadersThatDoNotComeInTenSecondsAreRefused) {
  Send("GET / HTTP/1.1\r\n");
  EXPECT_GE(SecondsUntilClosed(), 10);
  EXPECT_THAT(received(), HasSubstr("did not come within 10 s"));
}

TEST_F(HttpDoorTest, ABodyThatStallsForAMinuteIsRefused) {
  Send("POST /v1/handlers/echo HTTP/1.0\r\nContent-Length: 9\r\n\r\nx");
  EXPECT_GE(SecondsUntilClosed(), 60);
  EXPECT_THAT(received(), HasSubstr("408 Request Timeout"));
}

TEST_F(HttpDoorTest, AnIdleConnectionIsClosedWithoutAWord) {
  Send("HEAD / HTTP/1.1\r\nHost: localhost\r\n\r\n");
  EXPECT_THAT(SecondsUntilClosed(), testing::Ge(75));
  EXPECT_THAT(received(), testing::Not(HasSubstr("408")));
}

class HttpLongIdleTest : public HttpDoorTest {
 protected:
  HttpLongIdleTest() : HttpDoorTest("http_idle_timeout: 620s") {}
};

TEST_F(HttpLongIdleTest, AnIdleConnectionLastsForTheConfiguredTime) {
  Send("HEAD / HTTP/1.1\r\nHost: localhost\r\n\r\n");
  EXPECT_GE(SecondsUntilClosed(), 620);
}

TEST_F(HttpDoorTest, AQuietStreamHasHeartbeatsAndNoTimeLimit) {
  Send(
      "POST /v1/handlers/sleep HTTP/1.0\r\nAccept: text/event-stream\r\nContent-Length: "
      "2\r\n\r\n5m");
  EXPECT_GE(SecondsUntilClosed(), 300);
  EXPECT_THAT(received(), testing::AllOf(HasSubstr("\n\n:\n\n:\n\n"), HasSubstr("SUCCEEDED")));
}

}  // namespace

}  // namespace threadmill::service
