#include "service/postgres/herald.h"

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"

namespace threadmill::service::postgres {
namespace {

// Under load, what a hint may be delayed by, so that many share one statement.
constexpr std::chrono::milliseconds kHintSpacing(10);
// With nothing to say it still speaks this often, to learn whether the connection is alive.
constexpr std::chrono::seconds kHeartbeat(2);
constexpr std::size_t kMostUnsent = 65536;
// PostgreSQL's limit is 8000 bytes.
constexpr std::size_t kPayloadSize = 7800;

// A payload is words: q<pool>, e<number> or c. Others are ignored, so a later version may add some.
std::vector<std::string> Encode(const Herald::Bulletin& bulletin) {
  std::vector<std::string> payloads;
  const auto add = [&payloads](const char* kind, const auto& subject) {
    if (payloads.empty() || payloads.back().size() > kPayloadSize) payloads.emplace_back();
    absl::StrAppend(&payloads.back(), kind, subject, " ");
  };
  for (const std::string& pool : bulletin.queued) add("q", pool);
  for (const std::int64_t number : bulletin.ended) add("e", number);
  if (bulletin.cancel_requested) add("c", "");
  return payloads;
}

Herald::Bulletin Decode(const std::string& payload) {
  Herald::Bulletin bulletin;
  for (const absl::string_view word : absl::StrSplit(payload, ' ', absl::SkipEmpty())) {
    std::int64_t number = 0;
    if (word[0] == 'q') bulletin.queued.emplace(word.substr(1));
    if (word[0] == 'e' && absl::SimpleAtoi(word.substr(1), &number)) {
      bulletin.ended.push_back(number);
    }
    if (word == "c") bulletin.cancel_requested = true;
  }
  return bulletin;
}

}  // namespace

void Herald::Tell(const Bulletin& bulletin) {
  const Lock lock(mutex_);
  unsent_.queued.insert(bulletin.queued.begin(), bulletin.queued.end());
  if (unsent_.ended.size() < kMostUnsent) {
    unsent_.ended.insert(unsent_.ended.end(), bulletin.ended.begin(), bulletin.ended.end());
  }
  unsent_.cancel_requested |= bulletin.cancel_requested;
  if (!std::exchange(has_news_, true)) Ring();
}

Deadline Herald::Step() {
  if (!connection_.Open().ok()) return After(kPollInterval);
  Bulletin news;
  Deadline due;
  const Deadline now = Clock::now();
  {
    const Lock lock(mutex_);
    due = After(has_news_ ? Duration(kHintSpacing) : kHeartbeat, last_sent_);
    if (now >= due) {
      news = std::exchange(unsent_, {});
      has_news_ = false;
    }
  }
  if (now >= due) {
    connection_
        .Run("SELECT pg_notify('threadmill', payload) FROM unnest($1) AS payload",
             Texts(Encode(news)))
        .IgnoreError();
    last_sent_ = now;
    due = After(kHeartbeat, now);
  }
  for (const std::string& payload : connection_.TakeNotifications()) hear_(Decode(payload));
  return due;
}

}  // namespace threadmill::service::postgres
