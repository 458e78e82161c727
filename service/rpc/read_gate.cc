#include "service/rpc/read_gate.h"

#include <algorithm>

#include "service/rpc/loop.h"

namespace threadmill::service {
namespace {

// After this a request goes on arriving, but a slow or stalled client no longer holds others up.
constexpr std::chrono::seconds kLongestTurn(1);
constexpr std::chrono::milliseconds kCheckInterval(200);

}  // namespace

void ReadGate::Enter(const Limits& limits, std::function<void(Turn)> read) {
  // At their largest, the requests under way come to half of what accepted tasks may hold.
  width_ = std::clamp<std::int64_t>(limits.pending_size / 2 / (limits.payload_size + 1), 4, 256);
  waiting_.push_back(std::move(read));
  LetIn();
}

void ReadGate::Leave(Turn turn) {
  reading_.erase(turn);
  LetIn();
}

void ReadGate::LetIn() {
  for (; !waiting_.empty() && std::ssize(reading_) < width_; waiting_.pop_front()) {
    reading_.emplace(++last_turn_, After(kLongestTurn));
    waiting_.front()(last_turn_);
  }
  if (waiting_.empty() || std::exchange(alarm_set_, true)) return;
  alarm_.Set(loop_.queue(), GrpcDeadline(kCheckInterval),
             Loop::Tag([this](bool) { EndLongTurns(); }));
}

void ReadGate::EndLongTurns() {
  alarm_set_ = false;
  absl::erase_if(reading_, [now = Clock::now()](const auto& turn) { return turn.second <= now; });
  LetIn();
}

}  // namespace threadmill::service
