// gearman PORT WORKERS IN_FLIGHT: native echo workers for the gearmand on that port, and a client
// that keeps so many jobs in flight. They speak the protocol themselves, since libgearman waits for
// an answer to each submission.
#include <string>
#include <thread>

#include "driver/protocol.h"
#include "service/gearman_connection.h"

namespace threadmill::benchmarks {
namespace {

using Packet = GearmanConnection::Packet;
using Type = GearmanConnection::Type;

constexpr std::size_t kPayloadSize = 64;

void Work(in_port_t port) {
  GearmanConnection server(port);
  server.Queue(Type::kCanDo, {"echo"});
  server.Queue(Type::kGrabJob);
  while (true) {
    Packet packet = server.Receive();
    if (packet.type == Type::kJobAssign) {
      const std::string_view handle = packet.TakeArgument();
      packet.TakeArgument();  // The function's name.
      server.Queue(Type::kWorkComplete, {handle, packet.body});
      server.Queue(Type::kGrabJob);
    } else if (packet.type == Type::kNoJob) {
      server.Queue(Type::kPreSleep);
    } else if (packet.type == Type::kNoop) {
      server.Queue(Type::kGrabJob);
    } else {
      Fail("gearmand sent a worker an unexpected packet");
    }
  }
}

Figures Round(GearmanConnection& server, std::int64_t in_flight, std::int64_t count) {
  const std::string payload(kPayloadSize, 'x');
  const Clock::time_point start = Clock::now();
  for (std::int64_t sent = 0, echoed = 0; echoed < count;) {
    // With no unique id, equal jobs are not merged.
    for (; sent < count && sent - echoed < in_flight; ++sent) {
      server.Queue(Type::kSubmitJob, {"echo", "", payload});
    }
    Packet packet = server.Receive();
    if (packet.type == Type::kJobCreated) continue;
    if (packet.type != Type::kWorkComplete) Fail("a gearman job failed");
    packet.TakeArgument();  // The job's handle.
    if (packet.body != payload) Fail("a wrong echo");
    ++echoed;
  }
  return {{"seconds", SecondsSince(start)}};
}

void Run(in_port_t port, int workers, int in_flight) {
  for (int i = 0; i < workers; ++i) std::thread(Work, port).detach();
  GearmanConnection server(port);
  Serve([&](std::int64_t count) { return Round(server, in_flight, count); });
}

}  // namespace
}  // namespace threadmill::benchmarks

int main(int argc, char** argv) {
  namespace benchmarks = threadmill::benchmarks;
  if (argc != 4) benchmarks::Fail("usage: gearman PORT WORKERS IN_FLIGHT");
  benchmarks::Run(static_cast<in_port_t>(std::stoi(argv[1])), std::stoi(argv[2]),
                  std::stoi(argv[3]));
}
