// Limits how many requests are being received at once.
#pragma once

#include <chrono>
#include <cstdint>
#include <deque>
#include <functional>
#include <utility>

#include <grpcpp/alarm.h>

#include "absl/container/btree_map.h"
#include "service/config/config.h"
#include "threadmill/duration.h"

namespace threadmill::service {

class Loop;

// A request's size is known only once it has all come, so without turns a burst of large ones would
// be in memory together, whatever the limits. For its loop's thread alone.
class ReadGate {
 public:
  using Turn = std::uint64_t;

  explicit ReadGate(Loop& loop) : loop_(loop) {}

  // Calls `read` now or later, in order of arrival. It must lead to a `Leave`.
  void Enter(const Limits& limits, std::function<void(Turn)> read);
  void Leave(Turn turn);

 private:
  void LetIn();
  void EndLongTurns();

  Loop& loop_;
  std::int64_t width_ = 1;
  std::deque<std::function<void(Turn)>> waiting_;
  absl::btree_map<Turn, Deadline> reading_;  // With the time at which each stops counting.
  Turn last_turn_ = 0;
  grpc::Alarm alarm_;
  bool alarm_set_ = false;
};

}  // namespace threadmill::service
