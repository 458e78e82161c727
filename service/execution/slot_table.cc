#include "service/execution/slot_table.h"

#include <utility>

namespace threadmill::service {

void SlotTable::SetFree(Offer& offer, std::int64_t count) {
  if (offer.free == 0 && count > 0) offers_.push_back(&offer);
  if (offer.free > 0 && count == 0) std::erase(offers_, &offer);
  free_ += count - std::exchange(offer.free, count);
}

SlotTable::Offer* SlotTable::Choose(Task& task) const {
  const void* const owner = AttemptEntry::In(task).route->handler->slot_owner();
  Offer* chosen = nullptr;
  for (Offer* offer : offers_) {
    if (offer->handler.slot_owner() == owner && (chosen == nullptr || offer->free > chosen->free))
      chosen = offer;
  }
  return chosen;
}

bool SlotTable::Accepts(Task& task, bool has_spare_thread) {
  const Offer* const offer = Choose(task);
  if (offer != nullptr) return !has_spare_thread || offer->handler.fills_threads();
  if (has_spare_thread || !AttemptEntry::In(task).attempt) return false;
  for (Offer* other : offers_) {
    if (other->handler.fills_threads() && !other->is_thread_wanted.exchange(true)) other->wake();
  }
  return false;
}

void SlotTable::Fill(Task& task) {
  Offer& offer = *Choose(task);
  offer.filled.push_back(std::move(task));
  SetFree(offer, offer.free - 1);
  if (!offer.has_filled.exchange(true) && !offer.is_looking) offer.wake();
}

}  // namespace threadmill::service
