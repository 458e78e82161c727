#include "service/backends/postgres/notifier.h"

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"

namespace threadmill::service::postgres {
namespace {

// Under load, what a hint may be delayed by, so that many share one statement.
constexpr std::chrono::milliseconds kHintSpacing(10);
// With no hint to send it still runs its statement this often, to learn whether the connection is
// alive.
constexpr std::chrono::seconds kHeartbeat(2);
constexpr std::size_t kMostUnsent = 65536;
// PostgreSQL's limit is 8000 bytes.
constexpr std::size_t kPayloadSize = 7800;

// A payload is words: q<pool>, e<number> or c. Others are ignored, so a later version may add some.
std::vector<std::string> Encode(const Notifier::Message& message) {
  std::vector<std::string> payloads;
  const auto add = [&payloads](const char* kind, const auto& subject) {
    if (payloads.empty() || payloads.back().size() > kPayloadSize) payloads.emplace_back();
    absl::StrAppend(&payloads.back(), kind, subject, " ");
  };
  for (const std::string& pool : message.queued) add("q", pool);
  for (const std::int64_t number : message.ended) add("e", number);
  if (message.cancel_requested) add("c", "");
  return payloads;
}

Notifier::Message Decode(const std::string& payload) {
  Notifier::Message message;
  for (const absl::string_view word : absl::StrSplit(payload, ' ', absl::SkipEmpty())) {
    std::int64_t number = 0;
    if (word[0] == 'q') message.queued.emplace(word.substr(1));
    if (word[0] == 'e' && absl::SimpleAtoi(word.substr(1), &number)) {
      message.ended.push_back(number);
    }
    if (word == "c") message.cancel_requested = true;
  }
  return message;
}

}  // namespace

void Notifier::Send(const Message& message) {
  const Lock lock(mutex_);
  unsent_.queued.insert(message.queued.begin(), message.queued.end());
  if (unsent_.ended.size() < kMostUnsent) {
    unsent_.ended.insert(unsent_.ended.end(), message.ended.begin(), message.ended.end());
  }
  unsent_.cancel_requested |= message.cancel_requested;
  if (!std::exchange(has_unsent_, true)) Wake();
}

Deadline Notifier::Step() {
  if (!connection_.Open().ok()) return After(kPollInterval);
  Message message;
  Deadline due;
  const Deadline now = Clock::now();
  {
    const Lock lock(mutex_);
    due = After(has_unsent_ ? Duration(kHintSpacing) : kHeartbeat, last_sent_);
    if (now >= due) {
      message = std::exchange(unsent_, {});
      has_unsent_ = false;
    }
  }
  if (now >= due) {
    connection_
        .Run("SELECT pg_notify('threadmill', payload) FROM unnest(@payloads) AS payload",
             {{"payloads", Texts(Encode(message))}})
        .IgnoreError();
    last_sent_ = now;
    due = After(kHeartbeat, now);
  }
  for (const std::string& payload : connection_.TakeNotifications()) on_message_(Decode(payload));
  return due;
}

}  // namespace threadmill::service::postgres
