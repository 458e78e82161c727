#include "service/backends/postgres/claiming/queue_index.h"

#include <algorithm>
#include <deque>
#include <tuple>

#include "absl/container/inlined_vector.h"

namespace threadmill::service::postgres {
namespace {

using Entries = absl::btree_set<QueueIndex::Entry>;

// One key's tasks that have not been taken yet, for each handler that may be served.
struct KeyCursor {
  struct Lane {
    Entries::const_iterator next;
    Entries::const_iterator end;
    std::int64_t* room;  // The handler's.
  };

  // Appends the key's next task. Returns false if it has none that may start.
  bool Take(std::vector<QueueIndex::Entry>& taken) {
    const auto position = [](const Lane& lane) {
      return std::tie(lane.next->rank, lane.next->order);
    };
    Lane* first = nullptr;
    for (Lane& lane : lanes) {
      if (lane.next == lane.end || *lane.room <= 0) continue;
      if (first == nullptr || position(lane) < position(*first)) first = &lane;
    }
    if (first == nullptr || room-- <= 0) return false;
    --*first->room;
    taken.push_back(*first->next++);
    return true;
  }

  std::int64_t room;
  absl::InlinedVector<Lane, 1> lanes = {};
};

}  // namespace

void QueueIndex::Add(const Arrival& task) {
  const auto handler = handlers_.find(task.handler);
  if (handler == handlers_.end()) return;
  const auto [found, is_new] = keys_.try_emplace(order_ == TaskOrder::kFair ? task.key : "");
  Key& key = found->second;
  key.name = &found->first;
  if (is_new || (key.turn == 0 && key.rest_until == kNever)) EndTurn(key, {}, {});
  const Entry entry = {&key, &*handler,
                       order_ == TaskOrder::kPriority ? -std::int64_t{task.priority} : 0,
                       order_ == TaskOrder::kLifo ? -task.place : task.place, task.number};
  if (entries_.insert(entry).second) ++key.size;
}

void QueueIndex::Remove(const Entry& entry) {
  entries_.erase(entry);
  if (--entry.key->size > 0) return;
  Leave(*entry.key);
  keys_.erase(keys_.find(*entry.key->name));
}

std::vector<QueueIndex::Entry> QueueIndex::Front(
    std::int64_t count, std::map<std::string, std::int64_t> handlers,
    absl::FunctionRef<std::int64_t(const std::string&)> key_room, Deadline now) {
  WakeKeys(handlers, now);
  std::vector<Key*> unserved;
  std::vector<Entry> front;
  std::deque<KeyCursor> round;
  for (const auto& [turn, key] : turns_) {
    if (std::ssize(front) >= count) break;
    KeyCursor cursor = {key_room(*key->name)};
    if (cursor.room == 0) key->held_until = now;
    for (auto next = entries_.lower_bound({key}); next != entries_.end() && next->key == key;) {
      const auto end = entries_.lower_bound({key, next->handler, kNoLimit});
      const auto room = handlers.find(*next->handler);
      if (room != handlers.end()) cursor.lanes.push_back({next, end, &room->second});
      if (room == handlers.end()) awaited_handlers_.insert(*next->handler);
      next = end;
    }
    if (cursor.lanes.empty()) unserved.push_back(key);
    if (cursor.Take(front)) round.push_back(std::move(cursor));
  }
  for (Key* key : unserved) Rest(*key, kNever);  // So that later calls need not pass them.
  for (; !round.empty() && std::ssize(front) < count; round.pop_front()) {
    if (round.front().Take(front)) round.push_back(std::move(round.front()));
  }
  return front;
}

void QueueIndex::WakeKeys(const std::map<std::string, std::int64_t>& handlers, Deadline now) {
  while (next_return() <= now) EndTurn(*resting_.begin()->second, now, now);
  if (std::ranges::none_of(awaited_handlers_, [&](auto& name) { return handlers.contains(name); }))
    return;
  awaited_handlers_.clear();
  while (!resting_.empty() && resting_.rbegin()->first == kNever)
    EndTurn(*resting_.rbegin()->second, now, now);
}

void QueueIndex::EndTurn(Key& key, Deadline time, Deadline now) {
  if (time > now) return Rest(key, key.held_until = time);
  Leave(key);
  turns_[key.turn = ++last_turn_] = &key;
}

void QueueIndex::Rest(Key& key, Deadline until) {
  Leave(key);
  key.turn = 0;
  resting_.emplace(key.rest_until = until, &key);
}

void QueueIndex::Leave(Key& key) {
  if (key.turn == 0) resting_.erase({key.rest_until, &key});
  turns_.erase(key.turn);
}

}  // namespace threadmill::service::postgres
