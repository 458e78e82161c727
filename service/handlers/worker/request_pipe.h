// The server's end of a worker's FIFO of requests.
#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "absl/functional/function_ref.h"
#include "service/base/fd.h"
#include "service/base/mutex.h"

namespace threadmill::service {

// An *offset* is a position among all the bytes ever sent. No method blocks. Any thread may call
// `CountRead`, and one thread at a time the others.
class RequestPipe {
 public:
  // `fifo` is open for reading too.
  explicit RequestPipe(Fd fifo) : fifo_(std::move(fifo)) {}

  // From now on each line starts with its length and has a least size, so that the worker can read
  // one line without reading any of the next.
  void FrameLines() { is_framed_ = true; }
  // `append` adds the line's JSON to its argument.
  void AddLine(absl::FunctionRef<void(std::string&)> append);
  // Writes what fits.
  void Flush() ABSL_LOCKS_EXCLUDED(mutex_);
  // Of the framed lines that start at `offsets`, which are the last lines, removes those that the
  // worker has not begun to read. Returns how many those are.
  std::int64_t TakeBack(std::span<const std::uint64_t> offsets) ABSL_LOCKS_EXCLUDED(mutex_);
  // The worker gets end of file.
  void Close() ABSL_LOCKS_EXCLUDED(mutex_);

  // The offset up to which the worker has read. After `Close`, that is all that was written.
  std::uint64_t CountRead() const ABSL_LOCKS_EXCLUDED(mutex_);
  std::uint64_t written() const { return written_; }
  std::uint64_t next_offset() const { return written_ + unsent_size(); }
  std::size_t unsent_size() const { return unsent_.size() - sent_; }
  int fd() const { return fifo_.get(); }

 private:
  std::size_t CountUnread() const;

  bool is_framed_ = false;
  std::string unsent_;
  std::size_t sent_ = 0;  // Of `unsent_`.
  mutable Mutex mutex_;   // Held to change the FIFO's contents together with `written_`.
  Fd fifo_;
  std::uint64_t written_ = 0;
};

}  // namespace threadmill::service
