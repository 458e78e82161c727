// The order of a shared pool's queued tasks, in one replica's memory.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/btree_set.h"
#include "absl/container/node_hash_map.h"
#include "absl/functional/function_ref.h"
#include "service/backends/postgres/store/claim_queries.h"
#include "service/model/pool_settings.h"

namespace threadmill::service::postgres {

// It may still hold a task that another replica has claimed, or that was cancelled. Unless the
// order is fair, all tasks have the empty key. Times are the database's. Not thread-safe.
class QueueIndex {
 public:
  struct Key {
    const std::string* name = nullptr;
    std::int64_t size = 0;
    std::int64_t turn = 0;     // 0 while it rests.
    Deadline rest_until = {};  // `kNever` if it waits for a handler to be served again.
    Deadline held_until = {};  // Its tasks could not have started earlier.
  };

  // Valid until it is removed.
  struct Entry {
    auto operator<=>(const Entry&) const = default;
    QueueEntry stored() const { return {number, std::abs(order)}; }

    Key* key = nullptr;
    const std::string* handler = nullptr;
    std::int64_t rank = 0;   // The negated priority, if the order goes by that.
    std::int64_t order = 0;  // Its place, negated if the order is LIFO.
    std::int64_t number = 0;
  };

  // It ignores the tasks of other handlers than these.
  QueueIndex(TaskOrder order, std::set<std::string> handlers)
      : order_(order), handlers_(std::move(handlers)) {}

  void Add(const Arrival& task);
  void Remove(const Entry& entry);

  // The tasks that would start next, in order: at most `count`, of which each handler has at most
  // its number in `handlers`, and each key at most `key_room`.
  std::vector<Entry> Front(std::int64_t count, std::map<std::string, std::int64_t> handlers,
                           absl::FunctionRef<std::int64_t(const std::string&)> key_room,
                           Deadline now);
  // Sends a key behind all the others, and leaves it out until `time` if that is after `now`.
  void EndTurn(Key& key, Deadline time, Deadline now);
  // When the first key that is left out comes back.
  Deadline next_return() const { return resting_.empty() ? kNever : resting_.begin()->first; }

  const std::set<std::string>& handlers() const { return handlers_; }
  std::int64_t size() const { return std::ssize(entries_); }

 private:
  // Those whose rest is over, or whose handler is among `handlers` again.
  void WakeKeys(const std::map<std::string, std::int64_t>& handlers, Deadline now);
  void Leave(Key& key);
  void Rest(Key& key, Deadline until);

  const TaskOrder order_;
  const std::set<std::string> handlers_;
  absl::btree_set<Entry> entries_;
  absl::node_hash_map<std::string, Key> keys_;  // Those that have entries.
  absl::btree_map<std::int64_t, Key*> turns_;
  absl::btree_set<std::pair<Deadline, Key*>> resting_;
  std::set<std::string> awaited_handlers_;  // Those for which keys rest.
  std::int64_t last_turn_ = 0;
};

}  // namespace threadmill::service::postgres
