#include "service/backends/postgres/notifier.h"

#include <algorithm>
#include <array>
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

constexpr std::array<std::pair<const char*, bool Hint::*>, 5> kFlagWords = {
    {{"c", &Hint::checks_claims},
     {"f", &Hint::owes_follow_up},
     {"k", &Hint::has_free_fork},
     {"n", &Hint::submitted},
     {"s", &Hint::settings_changed}}};

// A payload is words: q<pool>, e<number>, or one of those above. Others are ignored, so a later
// version may add some.
std::vector<std::string> EncodeHint(const Hint& hint) {
  std::vector<std::string> payloads;
  const auto add = [&payloads](const char* kind, const auto& subject) {
    if (payloads.empty() || payloads.back().size() > kPayloadSize) payloads.emplace_back();
    absl::StrAppend(&payloads.back(), kind, subject, " ");
  };
  for (const std::string& pool : hint.queued) add("q", pool);
  for (const std::int64_t number : hint.changed) add("e", number);
  for (const auto& [word, flag] : kFlagWords) {
    if (hint.*flag) add(word, "");
  }
  return payloads;
}

Hint DecodeHint(const std::string& payload) {
  Hint hint;
  for (const absl::string_view word : absl::StrSplit(payload, ' ', absl::SkipEmpty())) {
    std::int64_t number = 0;
    if (word[0] == 'q') hint.queued.emplace(word.substr(1));
    if (word[0] == 'e' && absl::SimpleAtoi(word.substr(1), &number)) hint.changed.push_back(number);
    for (const auto& [known, flag] : kFlagWords) hint.*flag |= word == known;
  }
  return hint;
}

}  // namespace

void Notifier::Send(const Hint& hint) {
  const auto is_set = [&hint](const auto& word) { return hint.*word.second; };
  if (hint.queued.empty() && hint.changed.empty() && std::ranges::none_of(kFlagWords, is_set))
    return;
  const Lock lock(mutex_);
  unsent_.queued.insert(hint.queued.begin(), hint.queued.end());
  if (unsent_.changed.size() < kMostUnsent) {
    unsent_.changed.insert(unsent_.changed.end(), hint.changed.begin(), hint.changed.end());
  }
  for (const auto& [word, flag] : kFlagWords) unsent_.*flag |= hint.*flag;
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
    connection_.Notify(EncodeHint(hint));
    connection_.Flush().IgnoreError();
    last_sent_ = now;
    due = After(kHeartbeat, now);
  }
  for (const std::string& payload : connection_.TakeNotifications()) on_hint_(DecodeHint(payload));
  return due;
}

}  // namespace threadmill::service::postgres
