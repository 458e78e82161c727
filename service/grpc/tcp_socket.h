// What the gRPC API needs of the kernel's TCP. Each does nothing, or gives 0, for another
// descriptor.
#pragma once

#include <cstdint>

namespace threadmill::service {

// The port of the other end.
int PeerPort(int fd);

std::int64_t BytesReceived(int fd);

// A corked socket sends only full packets, and the rest when it is uncorked.
void SetCorked(int fd, bool is_corked);

}  // namespace threadmill::service
