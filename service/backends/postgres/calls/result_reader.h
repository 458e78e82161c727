// Gives calls large results as there is room for them.

#pragma once

#include <list>
#include <memory>

#include "service/backends/postgres/calls/stored_task.h"
#include "service/backends/postgres/context.h"
#include "service/backends/postgres/store/connection.h"

namespace threadmill::service::postgres {

absl::Status UnknownTask(const std::string& id);

// A result waits in the database while unsent replies are past `limits.pending_size`, or while its
// handle is held, and is not evicted meanwhile. It belongs to one thread.
class ResultReader {
 public:
  ResultReader(Connection& connection, const Context& context)
      : connection_(connection), context_(context) {}

  // Shows `row` to `task`: at once, unless it is a large result that has to wait.
  void Show(const std::shared_ptr<StoredTask>& task, const std::shared_ptr<const TaskRow>& row);

  // Reads one result that waits, if there is room. Returns when to call it again.
  Deadline Step();

 private:
  struct Unread {
    std::weak_ptr<StoredTask> task;
    TaskKey key;
    std::string client;
  };

  bool TryShow(StoredTask& task, const std::shared_ptr<const TaskRow>& row);
  bool HasRoom(const std::string& client) const;
  void Read(TaskKey key);

  Connection& connection_;
  const Context& context_;
  std::list<Unread> unread_;  // No more than there are open calls and stream items.
  Deadline next_keep_;
};

}  // namespace threadmill::service::postgres
