#include "service/backends/postgres/notifier.h"

#include <chrono>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace threadmill::service::postgres {
namespace {

// Under load, what a hint may be delayed by, so that many share one statement.
constexpr std::chrono::milliseconds kHintSpacing{10};
// With no hint to send it still runs its statement this often, to learn whether the connection is
// alive.
constexpr std::chrono::seconds kHeartbeat{2};
constexpr std::size_t kMostUnsent = 65536;
// PostgreSQL's limit is 8000 bytes.
constexpr std::size_t kPayloadSize = 7800;

// A payload is words: q<pool>, e<number>, c, n, s or h<milliseconds>:<handler>. Others are
// ignored, so a later version may add some.
std::vector<std::string> EncodeHint(const Hint& hint) {
  std::vector<std::string> payloads;
  const auto add = [&payloads](const char* kind, const auto& subject) {
    if (payloads.empty() || payloads.back().size() > kPayloadSize) payloads.emplace_back();
    absl::StrAppend(&payloads.back(), kind, subject, " ");
  };
  for (const std::string& pool : hint.queued) add("q", pool);
  for (const std::int64_t number : hint.ended) add("e", number);
  if (hint.cancel_requested) add("c", "");
  if (hint.settings_changed) add("s", "");
  for (const auto& [handler, span] : hint.holds) {
    add("h", absl::StrCat(span / std::chrono::milliseconds(1), ":", handler));
  }
  return payloads;
}

Hint DecodeHint(const std::string& payload) {
  Hint hint;
  for (const absl::string_view word : absl::StrSplit(payload, ' ', absl::SkipEmpty())) {
    std::int64_t number = 0;
    if (word[0] == 'q') hint.queued.emplace(word.substr(1));
    if (word[0] == 'e' && absl::SimpleAtoi(word.substr(1), &number)) {
      hint.ended.push_back(number);
    }
    const std::size_t colon = word.find(':');
    if (word[0] == 'h' && colon != word.npos &&
        absl::SimpleAtoi(word.substr(1, colon - 1), &number)) {
      hint.holds[std::string(word.substr(colon + 1))] = std::chrono::milliseconds(number);
    }
    if (word == "c") hint.cancel_requested = true;
    if (word == "n") hint.submitted = true;
    if (word == "s") hint.settings_changed = true;
  }
  return hint;
}

}  // namespace

void Notifier::Send(const Hint& hint) {
  if (hint.queued.empty() && hint.ended.empty() && !hint.cancel_requested && !hint.settings_changed)
    return;
  const Lock lock(mutex_);
  unsent_.queued.insert(hint.queued.begin(), hint.queued.end());
  if (unsent_.ended.size() < kMostUnsent) {
    unsent_.ended.insert(unsent_.ended.end(), hint.ended.begin(), hint.ended.end());
  }
  for (const auto& [handler, span] : hint.holds) unsent_.holds[handler] = span;
  unsent_.settings_changed |= hint.settings_changed;
  unsent_.cancel_requested |= hint.cancel_requested;
  if (!std::exchange(has_unsent_, true)) Wake();
}

Deadline Notifier::Step() {
  if (!connection_.Open().ok()) return After(kPollInterval);
  Hint hint;
  Deadline due;
  const Deadline now = Clock::now();
  {
    const Lock lock(mutex_);
    due = After(has_unsent_ ? Duration(kHintSpacing) : kHeartbeat, last_sent_);
    if (now >= due) {
      hint = std::exchange(unsent_, {});
      has_unsent_ = false;
    }
  }
  if (now >= due) {
    connection_
        .Run("SELECT pg_notify('threadmill', payload) FROM unnest(@payloads) AS payload",
             {{"payloads", Texts(EncodeHint(hint))}})
        .IgnoreError();
    last_sent_ = now;
    due = After(kHeartbeat, now);
  }
  for (const std::string& payload : connection_.TakeNotifications()) on_hint_(DecodeHint(payload));
  return due;
}

}  // namespace threadmill::service::postgres
