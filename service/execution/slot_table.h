// The free slots that a pool's workers offer, as its executor sees them.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <vector>

#include "service/execution/attempt_entry.h"
#include "threadmill/slots.h"

namespace threadmill::service {

// Its executor's lock guards it.
class SlotTable final : public Slots {
 public:
  // The slots of one worker.
  struct Offer {
    const Handler& handler;
    std::function<void()> wake = {};
    std::int64_t free = 0;
    std::vector<Task> filled = {};
    // These three need no lock. The worker is not woken for a filled slot while it is about to look
    // anyway.
    std::atomic<bool> has_filled = false;
    std::atomic<bool> is_looking = false;
    std::atomic<bool> is_thread_wanted = false;  // As in `SlotGroup`.
  };

  // `offer` must last until it has no free slot.
  void SetFree(Offer& offer, std::int64_t count);

  std::int64_t free_count() const override { return free_; }
  bool Accepts(Task& task, bool has_spare_thread) override;
  void Fill(Task& task) override;

 private:
  // The offer with the most free slots for that task, or null.
  Offer* Choose(Task& task) const;

  std::vector<Offer*> offers_;  // Those that have a free slot.
  std::int64_t free_ = 0;
};

}  // namespace threadmill::service
