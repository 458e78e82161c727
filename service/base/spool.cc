#include "service/base/spool.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

namespace threadmill::service {

namespace {

constexpr int kSpoolThreads = 4;

// Whoever waits for a file's room closes it.
thread_local bool is_making_room = false;

}  // namespace

SpoolFile::SpoolFile(Spool& spool, std::string path, std::int64_t size)
    : spool_(&spool), path_(std::move(path)), size_(size) {
  spool.Count(size);
}

// Closing a large file takes a good part of a second.
SpoolFile::~SpoolFile() {
  if (spool_ == nullptr) return;
  spool_->Count(-size_);
  if (fd_ && !is_making_room) spool_->threads().Execute([fd = std::move(fd_)] {}).IgnoreError();
}

absl::Status SpoolFile::Append(std::string_view bytes) {
  const std::int64_t count = std::ssize(bytes);
  spool_->Count(count);
  if (absl::Status fits = spool_->CheckLimits(); !fits.ok()) {
    spool_->Count(-count);
    return fits;
  }
  for (std::int64_t done = 0; done < count;) {
    const ssize_t written = pwrite(fd_.get(), bytes.data() + done, count - done, size_ + done);
    const int error = errno;
    done += std::max<ssize_t>(written, 0);
    if (written >= 0 || ((error == ENOSPC || error == EDQUOT) && spool_->MakeRoom())) continue;
    spool_->Count(-count);
    return SystemError("cannot write to spool_dir", error);
  }
  size_ += count;
  return absl::OkStatus();
}

absl::StatusOr<std::string> SpoolFile::Read(std::int64_t offset, std::int64_t most) const {
  std::string bytes(std::clamp<std::int64_t>(size_ - offset, 0, most), '\0');
  ASSIGN_OR_RETURN(const Fd opened, fd_ ? Fd() : Reopen());
  const int fd = fd_ ? fd_.get() : opened.get();
  if (pread(fd, bytes.data(), bytes.size(), offset) == std::ssize(bytes)) return bytes;
  return SystemError(spool_ != nullptr && fd_ ? "cannot read from spool_dir"
                                              : "cannot read from data_dir");
}

absl::StatusOr<Fd> SpoolFile::Reopen() const {
  return Fd::Open(fd_ ? absl::StrCat("/proc/self/fd/", fd_.get()) : path_, O_RDONLY);
}

absl::StatusOr<std::unique_ptr<Spool>> Spool::Create() {
  auto spool = std::make_unique<Spool>();
  // Each open call queues one job at most.
  ASSIGN_OR_RETURN(spool->threads_, ThreadPoolExecutor::Create({.core_size = 0,
                                                                .max_size = kSpoolThreads,
                                                                .queue_capacity = kUnbounded,
                                                                .growth = Growth::kThreadsFirst,
                                                                .name = "spool",
                                                                .spin_when_idle = false}));
  return spool;
}

Spool::~Spool() {
  if (!threads_) return;
  threads_->Shutdown();
  threads_->AwaitTermination();
}

void Spool::Configure(std::string folder, std::int64_t limit, Shares shares) {
  folder_.Set(std::move(folder));
  limit_ = limit;
  shares_.Set(std::move(shares));
}

Spool& Spool::Of(const std::string& client) {
  if (client.empty()) return *this;
  const Lock lock(mutex_);
  std::unique_ptr<Spool>& share = by_client_[client];
  if (!share) {
    share = std::make_unique<Spool>();
    share->whole_ = this;
    share->client_ = client;
  }
  return *share;
}

std::int64_t Spool::limit() const {
  return whole_ == this ? limit_.load() : whole_->shares_.Get()->Part(client_, whole_->limit_);
}

std::string Spool::DescribeLimit() const {
  return absl::StrCat(whole_ == this ? "" : "this client's share of ", "limits.spool_size, ",
                      limit());
}

void Spool::Count(std::int64_t count) {
  used_ += count;
  if (whole_ != this) whole_->used_ += count;
}

absl::Status Spool::CheckLimits() const {
  constexpr const char* kPassed = "the payloads and outputs on disk would pass ";
  const Retained& retained = whole_->retained_;
  if (whole_ != this && used_ - retained.size_of(client_) > limit())
    return absl::OutOfRangeError(kPassed + DescribeLimit());
  if (whole_->used_ - retained.size() <= whole_->limit_) return absl::OkStatus();
  return absl::ResourceExhaustedError(kPassed + whole_->DescribeLimit());
}

absl::StatusOr<std::shared_ptr<SpoolFile>> Spool::CreateFile() {
  std::string name = folder() + "/threadmill-spool-XXXXXX";
  ASSIGN_OR_RETURN(Fd fd, Fd::From(mkostemp(name.data(), O_CLOEXEC), "cannot write to spool_dir"));
  unlink(name.c_str());
  return std::make_shared<SpoolFile>(*this, std::move(fd));
}

bool Spool::MakeRoom() const {
  is_making_room = true;
  const bool freed = whole_->retained_.evict_oldest();
  is_making_room = false;
  return freed;
}

}  // namespace threadmill::service
