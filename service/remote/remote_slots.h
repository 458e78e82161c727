// The room that a pool's remote workers have, as its executor sees it.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <vector>

#include "service/execution/attempt_entry.h"
#include "threadmill/slots.h"

namespace threadmill::service {

// How many more tasks one worker would take.
struct WorkerRoom {
  // Gives up the room that a task of `route` takes. A task that begins a batch makes room for the
  // rest of that batch.
  void Take(const Route& route);

  std::int64_t free = 0;   // Of any of its functions.
  std::int64_t ahead = 0;  // Quick ones, to wait at the worker for a slot.
  std::int64_t batch = 0;  // Of `batch_handler`.
  const Handler* batch_handler = nullptr;
  bool takes_batches = false;
};

// A task joins a batch that is filling if it can, or else takes a free slot, or else waits at a
// worker. Workers take turns. Its executor's lock guards it.
class RemoteSlots final : public Slots {
 public:
  class Offer {
   public:
    std::shared_ptr<const Declaration> functions;
    std::vector<Task> filled;
    // A task waits that the worker could run, but that cannot join its batch.
    bool is_batch_in_the_way = false;
    std::function<void()> wake;  // For either of those two. It must not block.

    const WorkerRoom& room() const { return room_; }

   private:
    friend class RemoteSlots;

    WorkerRoom room_;
    std::array<std::optional<std::list<Offer*>::iterator>, 3> places_;  // In `lists_`.
  };

  // `room` does not allow for the tasks in `offer.filled`. The offer must last until it has none.
  void Set(Offer& offer, WorkerRoom room);
  // About how many tasks of that route would find room.
  std::int64_t CountRoom(const Route& route) const;

  std::int64_t free_count() const override { return free_; }
  bool Accepts(Task& task, bool has_spare_thread) override;
  void Fill(Task& task) override;

 private:
  enum Kind : std::uint8_t { kBatch, kFree, kAhead };

  void Place(Offer& offer, const WorkerRoom& room);
  Offer* Choose(const Route& route) const;
  // Has the workers that could run such a task free a slot as soon as they can.
  void MakeWayFor(const Route& route);

  std::array<std::list<Offer*>, 3> lists_;  // By kind, the offers that have such room.
  std::int64_t free_ = 0;
};

}  // namespace threadmill::service
