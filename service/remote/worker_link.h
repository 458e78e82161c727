// One connection of a remote worker, whatever carries it.
#pragma once

#include "absl/status/status.h"
#include "threadmill/v1/worker.pb.h"

namespace threadmill::service {

// Any thread may call it, and no method blocks. Its owner tells the `RemoteApp` what happens.
class WorkerLink {
 public:
  virtual ~WorkerLink() = default;

  // Asks for the next message, so that a worker can send no faster than the app reads.
  virtual void Receive() = 0;
  // One message at a time.
  virtual void Send(v1::WorkResponse message) = 0;
  virtual void Close(absl::Status status) = 0;
};

}  // namespace threadmill::service
