// How the server's limits are divided between its named clients and the operator.
#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <string>

namespace threadmill::service {

// Each share is a fraction, and they sum to 1. The operator's name is the empty one.
struct Shares {
  bool operator==(const Shares&) const = default;

  // The part of `limit` that is for `client`. It is at least 1, unless `limit` is 0 or negative.
  std::int64_t Part(const std::string& client, std::int64_t limit) const {
    const auto found = by_client.find(client);
    const double share = found == by_client.end() ? rest : found->second;
    if (share >= 1 || limit <= 0) return limit;
    return std::max<std::int64_t>(static_cast<std::int64_t>(static_cast<double>(limit) * share), 1);
  }

  std::map<std::string, double> by_client = {};
  // The operator's share. A client that is not in the configuration is given as much.
  double rest = 1;
};

}  // namespace threadmill::service
