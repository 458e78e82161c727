// Where durable pools keep their tasks.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "service/tasks/budget.h"
#include "service/tasks/control.h"
#include "service/tasks/request.h"
#include "service/tasks/route.h"
#include "service/tasks/task_handle.h"

namespace threadmill::service {

struct TaskFilter {
  std::string pool = {};  // Empty matches every pool.
  std::optional<TaskState> state = {};
};

// It also feeds the durable pools of its `Control`. Thread-safe; only `List` blocks.
class Store {
 public:
  using Handle = std::shared_ptr<TaskHandle>;

  Store() = default;
  Store(const Store&) = delete;
  Store& operator=(const Store&) = delete;
  // The pools must have been shut down.
  virtual ~Store() = default;

  // Starts to feed the durable pools that are new.
  virtual absl::Status FeedPools() = 0;

  // For a request that has been checked. `charge` is held until the store has taken it.
  virtual Handle Submit(Request request, std::shared_ptr<const Route> route,
                        Budget::Charge charge) = 0;
  // The task that `request` repeats or, if there is none, `refusal`.
  virtual Handle FindRepeat(Request request, absl::Status refusal, Budget::Charge charge) = 0;

  // Whether `id` has the form of this store's.
  virtual bool Owns(const std::string& id) const = 0;
  // The handle follows the task only as far as `until`.
  virtual Handle Find(const std::string& id, TaskHandle::Until until) = 0;
  virtual Handle Cancel(const std::string& id) = 0;
  // The next few tasks after the one whose id is `after`, or from the oldest if that is empty.
  // They are admitted, and have no output. None means that there are no more.
  virtual absl::StatusOr<std::vector<Handle>> List(const TaskFilter& filter,
                                                   const std::string& after) = 0;

  // Whether the latest attempt to reach it worked.
  virtual bool IsUp() const = 0;
  virtual std::int64_t evictions() const = 0;
};

using StoreOpener =
    std::function<absl::StatusOr<std::unique_ptr<Store>>(const PostgresConfig&, Control&)>;

}  // namespace threadmill::service
