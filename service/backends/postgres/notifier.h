// Carries hints between replicas, with NOTIFY.
#pragma once

#include <functional>
#include <string>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "service/backends/postgres/context.h"
#include "service/backends/postgres/store/connection.h"
#include "service/base/background_loop.h"
#include "service/base/mutex.h"

namespace threadmill::service::postgres {

// A transaction that notifies holds a lock on the whole server until it is on disk. So hints go on
// a connection of their own, which writes nothing, and many go at once.
class Notifier final : public BackgroundLoop {
 public:
  // `on_hint` is given the hints of other replicas.
  Notifier(const std::string& url, std::function<void(const Hint&)> on_hint)
      : connection_(url, "hints", "LISTEN threadmill"), on_hint_(std::move(on_hint)) {}

  void Send(const Hint& hint) ABSL_LOCKS_EXCLUDED(mutex_) {
    if (hint.queued.empty() && hint.ended.empty() && !hint.cancel_requested &&
        !hint.settings_changed)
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

 private:
  // Under load, what a hint may be delayed by, so that many share one statement.
  static constexpr std::chrono::milliseconds kHintSpacing{10};
  // With no hint to send it still runs its statement this often, to learn whether the connection is
  // alive.
  static constexpr std::chrono::seconds kHeartbeat{2};
  static constexpr std::size_t kMostUnsent = 65536;
  // PostgreSQL's limit is 8000 bytes.
  static constexpr std::size_t kPayloadSize = 7800;

  // A payload is words: q<pool>, e<number>, c, n, s or h<milliseconds>:<handler>. Others are
  // ignored, so a later version may add some.
  static std::vector<std::string> Encode(const Hint& hint) {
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

  static Hint Decode(const std::string& payload) {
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

  Deadline Step() override ABSL_LOCKS_EXCLUDED(mutex_) {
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
               {{"payloads", Texts(Encode(hint))}})
          .IgnoreError();
      last_sent_ = now;
      due = After(kHeartbeat, now);
    }
    for (const std::string& payload : connection_.TakeNotifications()) on_hint_(Decode(payload));
    return due;
  }

  int input() const override { return connection_.fd(); }

  Connection connection_;
  const std::function<void(const Hint&)> on_hint_;
  Deadline last_sent_;

  Mutex mutex_;
  Hint unsent_ ABSL_GUARDED_BY(mutex_);
  bool has_unsent_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace threadmill::service::postgres
