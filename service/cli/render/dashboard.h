// What `top` shows: each pool's figures, with their recent history as sparklines.
#pragma once

#include <deque>
#include <map>
#include <string>
#include <vector>

#include "service/cli/render/terminal.h"
#include "threadmill/duration.h"
#include "threadmill/v1/executor.pb.h"

namespace threadmill::service {

class Dashboard {
 public:
  void Add(const v1::StatsResponse& stats, Deadline when);

  // At most `size.rows` lines, safe to draw.
  std::vector<std::string> Render(TerminalSize size) const;

 private:
  using Series = std::deque<double>;
  struct History {
    v1::PoolStats latest = {};
    Series threads = {};
    Series queue = {};
    Series rate = {};
  };

  static std::vector<std::string> RenderPool(const History& history, int columns);

  std::string instance_;
  std::string spool_;
  Deadline sampled_at_;
  std::map<std::string, History> pools_;
};

}  // namespace threadmill::service
