// The messages that pass between the server and one worker, whatever carries them.
#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <span>
#include <string>

#include "service/handlers/handler.h"

namespace threadmill::service {

// What a worker says of a task: its final answer, or any of a chunk, a log and progress.
struct WorkerMessage {
  std::string id = {};    // It may be empty if the worker holds one task at a time.
  bool is_final = false;  // If so, only `result` and `retires` count.
  bool retires = false;
  absl::Status fault = {};  // Why the rest cannot be used. It completes "the worker ...".
  AttemptResult result = {};
  std::optional<std::string> chunk = {};
  std::optional<std::string> log = {};
  std::optional<Progress> progress = {};
};

// The way to one worker. No method blocks. The channel's owner passes what the worker sends, and
// the channel's end, to a `WorkerExchange`.
class WorkerChannel {
 public:
  virtual ~WorkerChannel() = default;

  // False if the worker is an app's, and lacks the attempt's function.
  virtual bool Serves(const Attempt& attempt) const = 0;
  // The channel may use an attempt from when it is sent until it is released.
  virtual void SendRequest(const Attempt& attempt) = 0;
  virtual void SendBatch(std::span<const Attempt* const> attempts) = 0;
  virtual void SendCancel(const Attempt& attempt) = 0;
  virtual void Release(const Attempt& attempt) = 0;

  // Whether its lines say which task they are for.
  virtual bool has_ids() const = 0;
  // Whether the worker may be sent requests while it runs one, and reads each only to begin it.
  virtual bool takes_ahead() const = 0;
  // `attempts` are the last that were sent. Unsends those that the worker has not begun to read,
  // and returns how many those are.
  virtual std::int64_t TakeBack(const std::deque<const Attempt*>& attempts) = 0;

  // Whether so much is unsent that further requests should wait. The owner calls
  // `WorkerExchange::Advance` when that ends.
  virtual bool is_congested() const = 0;
  // Once the channel has closed: false if the worker is known to have read none of that request.
  virtual bool MayHaveRead(const Attempt& attempt) const = 0;
  // Has the owner call `WorkerExchange::Advance` soon. Any thread may call it.
  virtual void Wake() = 0;
};

}  // namespace threadmill::service
