#include "service/api/api.h"

#include <chrono>
#include <thread>
#include <utility>

namespace threadmill::service {

absl::StatusOr<std::unique_ptr<Api>> Api::Create(PoolRegistry& pools, std::string instance) {
  const auto start_thread = [](const char* name) {
    return ThreadPoolExecutor::Create({.core_size = 1, .prestart = true, .name = name});
  };
  std::unique_ptr<Api> api(new Api{pools.context(), pools, TaskRouter(pools), std::move(instance)});
  ASSIGN_OR_RETURN(api->listings, start_thread("listings"));
  ASSIGN_OR_RETURN(api->changes, start_thread("changes"));
  return api;
}

void Api::Close() {
  closing = true;
  events.Publish(Event::kClosing);
  const Deadline deadline = clock.After(std::chrono::seconds(5));
  while (calls_in_flight > 0 && clock.Now() < deadline) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

}  // namespace threadmill::service
