#include "service/remote/remote_slots.h"

#include <algorithm>
#include <utility>

#include "service/remote/remote_handler.h"

namespace threadmill::service {

void WorkerRoom::Take(const Route& route) {
  if (batch > 0 && batch_handler == route.handler.get()) {
    --batch;
  } else if (free > 0) {
    --free;
    if (!RemoteHandler::IsQuick(route)) ahead = 0;
    if (!takes_batches) return;
    batch = std::max(RemoteHandler::Of(route).config().batch_size - 1, 0);
    batch_handler = route.handler.get();
  } else if (ahead > 0) {
    --ahead;
  }
}

void RemoteSlots::Set(Offer& offer, WorkerRoom room) {
  for (Task& task : offer.filled) room.Take(*AttemptEntry::In(task).route);
  Place(offer, room);
}

// It puts the offer last in each list.
void RemoteSlots::Place(Offer& offer, const WorkerRoom& room) {
  const WorkerRoom before = std::exchange(offer.room_, room);
  free_ += room.free + room.ahead + room.batch - before.free - before.ahead - before.batch;
  for (const auto& [kind, count] :
       {std::pair{kBatch, room.batch}, {kFree, room.free}, {kAhead, room.ahead}}) {
    std::list<Offer*>& list = lists_.at(kind);
    auto& place = offer.places_.at(kind);
    if (place && count > 0) {
      list.splice(list.end(), list, *place);
    } else if (place) {
      list.erase(*std::exchange(place, std::nullopt));
    } else if (count > 0) {
      place = list.insert(list.end(), &offer);
    }
  }
}

RemoteSlots::Offer* RemoteSlots::Choose(const Route& route) const {
  for (Offer* offer : lists_[kBatch]) {
    if (offer->room_.batch_handler == route.handler.get()) return offer;
  }
  for (const Kind kind : {kFree, kAhead}) {
    if (kind == kAhead && !RemoteHandler::IsQuick(route)) break;
    for (Offer* offer : lists_.at(kind)) {
      if (offer->functions->Has(route.name)) return offer;
    }
  }
  // Any slot will do for a task that no worker could run. It is set aside as it starts, and so
  // holds up no other.
  return !lists_[kFree].empty() && route.handler->is_missing() ? lists_[kFree].front() : nullptr;
}

std::int64_t RemoteSlots::CountRoom(const Route& route) const {
  const int batch_size = std::max(RemoteHandler::Of(route).config().batch_size, 1);
  const bool is_quick = RemoteHandler::IsQuick(route);
  std::int64_t count = 0;
  for (const Offer* offer : lists_[kBatch])
    count += offer->room_.batch_handler == route.handler.get() ? offer->room_.batch : 0;
  for (const Offer* offer : lists_[kFree]) {
    if (offer->functions->Has(route.name))
      count += offer->room_.free * (offer->room_.takes_batches ? batch_size : 1);
  }
  // A worker that is busy with quick tasks soon frees a slot for a slow one.
  for (const Offer* offer : lists_[kAhead]) {
    if (offer->functions->Has(route.name)) count += is_quick ? offer->room_.ahead : 1;
  }
  return count;
}

bool RemoteSlots::Accepts(Task& task, bool /*has_spare_thread*/) {
  const AttemptEntry& entry = AttemptEntry::In(task);
  if (Choose(*entry.route) != nullptr) return true;
  if (entry.attempt) MakeWayFor(*entry.route);
  return false;
}

// Otherwise quick tasks from further back in the queue could keep every worker busy for ever.
void RemoteSlots::MakeWayFor(const Route& route) {
  for (auto next = lists_[kAhead].begin(); next != lists_[kAhead].end();) {
    Offer& offer = **next++;
    if (!offer.functions->Has(route.name)) continue;
    free_ -= std::exchange(offer.room_.ahead, 0);
    lists_[kAhead].erase(*std::exchange(offer.places_[kAhead], std::nullopt));
  }
  for (Offer* offer : lists_[kBatch]) {
    if (offer->functions->Has(route.name) && !std::exchange(offer->is_batch_in_the_way, true))
      offer->wake();
  }
}

void RemoteSlots::Fill(Task& task) {
  const Route& route = *AttemptEntry::In(task).route;
  // Which functions are served and which are quick can have changed since `Accepts`.
  Offer* offer = Choose(route);
  if (offer == nullptr) offer = lists_[lists_[kFree].empty() ? kAhead : kFree].front();
  WorkerRoom room = offer->room_;
  room.Take(route);
  Place(*offer, room);
  offer->filled.push_back(std::move(task));
  if (offer->filled.size() == 1) offer->wake();
}

}  // namespace threadmill::service
