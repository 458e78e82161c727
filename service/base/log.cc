#include "service/base/log.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <condition_variable>
#include <optional>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "service/base/mutex.h"
#include "service/base/poll.h"
#include "threadmill/thread.h"

namespace threadmill::service {

namespace {

constexpr std::size_t kLogBufferSize = std::size_t{1} << 20;

// Whoever logs waits this long for the line to be written, so that a crash loses none. After one
// such wait in vain nobody waits, until the reader has caught up.
constexpr std::chrono::milliseconds kLongestLogWait(100);

class LogWriter {
 public:
  // Never destroyed, since its thread may be stuck in a write.
  static LogWriter& Get() {
    static auto* const kOnly = new LogWriter;
    return *kOnly;
  }

  absl::Status Start() {
    const Lock lock(mutex_);
    ASSIGN_OR_RETURN(thread_, Thread::Start("log", [this] { Run(); }));
    return absl::OkStatus();
  }

  void Add(const std::string& line) {
    const Lock lock(mutex_);
    if (!thread_) return Write(line);
    if (unwritten_.size() + line.size() > kLogBufferSize) {
      ++dropped_;
      return;
    }
    unwritten_ += line;
    added_ += line.size();
    changed_.notify_all();
    if (!stalled_) stalled_ = !AwaitWritten(kLongestLogWait);
  }

  void Flush() {
    const Lock lock(mutex_);
    AwaitWritten(std::chrono::seconds(1));
  }

  std::int64_t dropped() const { return dropped_; }

 private:
  bool AwaitWritten(std::chrono::milliseconds limit) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    const auto is_written = [this, goal = added_]()
                                ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return written_ >= goal; };
    return changed_.wait_for(mutex_, limit, is_written);
  }

  void Run() {
    for (std::string lines;; Write(lines)) {
      const Lock lock(mutex_);
      written_ += lines.size();
      changed_.notify_all();
      while (unwritten_.empty()) {
        stalled_ = false;
        changed_.wait(mutex_);
      }
      lines = std::exchange(unwritten_, {});
    }
  }

  void Write(std::string_view lines) {
    while (!lines.empty()) {
      const ssize_t count = write(STDERR_FILENO, lines.data(), lines.size());
      if (count >= 0) {
        lines.remove_prefix(count);
      } else if (errno == EAGAIN || errno == EINTR) {
        std::array output = {Writable(STDERR_FILENO)};
        Poll(output, kNever);
      } else {
        dropped_ += std::ranges::count(lines, '\n');
        return;
      }
    }
  }

  std::atomic<std::int64_t> dropped_ = 0;
  Mutex mutex_;
  std::condition_variable_any changed_;
  std::optional<Thread> thread_ ABSL_GUARDED_BY(mutex_);
  std::string unwritten_ ABSL_GUARDED_BY(mutex_);
  std::uint64_t added_ ABSL_GUARDED_BY(mutex_) = 0;  // Bytes, ever.
  std::uint64_t written_ ABSL_GUARDED_BY(mutex_) = 0;
  bool stalled_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace

std::optional<std::int64_t> LogLimiter::Admit() {
  constexpr std::int64_t kLinesASecond = 100;
  const std::int64_t now = Clock::now().time_since_epoch() / std::chrono::seconds(1);
  if (second_.exchange(now) != now) lines_ = 0;
  if (++lines_ <= kLinesASecond) return omitted_.exchange(0);
  ++omitted_;
  return std::nullopt;
}

absl::Status StartLogThread() { return LogWriter::Get().Start(); }
void FlushLog() { LogWriter::Get().Flush(); }
std::int64_t DroppedLogLines() { return LogWriter::Get().dropped(); }

void Log(Level level, const char* message, std::initializer_list<LogField> fields) {
  constexpr std::array kLevels = {"info", "warning", "error"};
  std::string line = absl::StrCat(
      R"({"time":")", absl::FormatTime("%Y-%m-%dT%H:%M:%E3SZ", absl::Now(), absl::UTCTimeZone()),
      R"(","level":")", kLevels.at(static_cast<std::size_t>(level)), R"(","message":)",
      JsonString(message));
  for (const LogField& field : fields) {
    if (field.key != nullptr) absl::StrAppend(&line, ",\"", field.key, "\":", field.json);
  }
  line += "}\n";
  LogWriter::Get().Add(line);
}

}  // namespace threadmill::service
