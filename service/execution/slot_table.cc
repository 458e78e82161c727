#include "service/execution/slot_table.h"

#include <utility>

namespace threadmill::service {

void SlotTable::SetFree(Offer& offer, std::int64_t count) {
  if (offer.free == 0 && count > 0) offers_.push_back(&offer);
  if (offer.free > 0 && count == 0) std::erase(offers_, &offer);
  free_ += count - std::exchange(offer.free, count);
}

SlotTable::Offer* SlotTable::Choose(Task& task) const {
  const Handler* const handler = AttemptEntry::In(task).route->handler.get();
  Offer* chosen = nullptr;
  for (Offer* offer : offers_) {
    if (&offer->handler == handler && (chosen == nullptr || offer->free > chosen->free))
      chosen = offer;
  }
  return chosen;
}

bool SlotTable::Accepts(Task& task, bool has_spare_thread) {
  const Offer* const offer = Choose(task);
  return offer != nullptr && (!has_spare_thread || offer->handler.fills_threads());
}

void SlotTable::Fill(Task& task) {
  Offer& offer = *Choose(task);
  offer.filled.push_back(std::move(task));
  SetFree(offer, offer.free - 1);
  if (!offer.has_filled.exchange(true) && !offer.is_looking) offer.wake();
}

}  // namespace threadmill::service
