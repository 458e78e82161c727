#include "service/handlers/worker/request_pipe.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "service/handlers/process/pipe.h"

namespace threadmill::service {
namespace {

// Both are part of the protocol.
constexpr std::size_t kLengthDigits = 10;
constexpr std::size_t kShortestFramedLine = 256;

}  // namespace

void RequestPipe::AddLine(absl::FunctionRef<void(std::string&)> append) {
  unsent_.erase(0, std::exchange(sent_, 0));
  const std::size_t start = unsent_.size();
  if (is_framed_) unsent_.append(kLengthDigits, '0');
  append(unsent_);
  if (is_framed_) unsent_.resize(std::max(unsent_.size(), start + kShortestFramedLine - 1), ' ');
  unsent_ += '\n';
  if (!is_framed_) return;
  const std::string length = absl::StrCat(unsent_.size() - start);
  unsent_.replace(start + kLengthDigits - length.size(), length.size(), length);
}

void RequestPipe::Flush() {
  if (unsent_.empty()) return;
  std::string_view rest = std::string_view(unsent_).substr(sent_);
  const Lock lock(mutex_);
  WriteSome(fifo_.get(), rest);
  written_ += unsent_size() - rest.size();
  sent_ = rest.empty() ? 0 : unsent_.size() - rest.size();
  if (rest.empty()) std::string().swap(unsent_);
}

// The kernel gives each byte to one reader, and one `read` empties the FIFO. So the worker has read
// exactly what precedes the bytes that this gets.
std::int64_t RequestPipe::TakeBack(std::span<const std::uint64_t> offsets) {
  const Lock lock(mutex_);
  std::string unread(CountUnread(), '\0');
  unread.resize(std::max<ssize_t>(read(fifo_.get(), unread.data(), unread.size()), 0));
  written_ -= unread.size();
  unsent_.replace(0, std::exchange(sent_, 0), unread);
  const auto first_unread = std::ranges::lower_bound(offsets, written_);
  if (first_unread != offsets.end()) unsent_.resize(*first_unread - written_);
  return offsets.end() - first_unread;
}

void RequestPipe::Close() {
  const Lock lock(mutex_);
  fifo_ = {};
}

std::uint64_t RequestPipe::CountRead() const {
  const Lock lock(mutex_);
  return written_ - CountUnread();
}

std::size_t RequestPipe::CountUnread() const {
  int unread = 0;
  ioctl(fifo_.get(), FIONREAD, &unread);
  return std::min<std::uint64_t>(unread, written_);  // The worker could write to the FIFO too.
}

}  // namespace threadmill::service
