// The state of one fork.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "service/jobs/child_queue.h"
#include "service/jobs/fork_store.h"
#include "service/model/fork_plan.h"

namespace threadmill::service {

// It says which of its plan's tasks may be released, and when its parent may end. It does no I/O,
// and the news of one child takes constant time.
class Fork {
 public:
  enum class Phase : std::uint8_t { kUnreleased, kActive, kForked, kEnded };

  // One of the plan's tasks.
  struct Member {
    std::int64_t number = 0;
    std::int64_t output_size = 0;
    std::shared_ptr<const ForkStore::SmallResult> result = {};
    int next_of_kind = -1;
    Phase phase = Phase::kUnreleased;
    bool has_succeeded = false;
    bool has_forked = false;
  };

  explicit Fork(const ForkStore::Parent& parent);

  void Note(const ForkStore::Child& child);
  // Each of these stops it: no more tasks are released. A cancel overrides a failure.
  void Cancel() { is_cancelled_ = true; }
  void Fail(Failure failure);

  // The tasks that may be released, and were not given before. Of the children of one kind it gives
  // only the first that is due, and `NextOfKind` leads to the others.
  std::vector<int> TakeReady();
  std::optional<int> NextOfKind(int position) const;
  ChildQueue::Kind KindOf(int position) const;
  // Whether any task of that handler has yet to be released.
  bool Needs(const std::string& handler) const { return unreleased_.at(handler) > 0; }
  bool MayRelease(int position) const {
    return !is_stopped() && members_[position].phase == Phase::kUnreleased;
  }
  // Once it is stopped: the numbers of the unfinished tasks, the first time that it is called.
  std::vector<std::int64_t> TakeUnwanted();
  // The counts, if they have changed since the last call.
  std::optional<Children> TakeCounts();

  bool is_stopped() const { return is_cancelled_ || failure_ || failed_position_; }
  // Whether the parent may end.
  bool is_over() const {
    return unfinished_ == 0 && (is_stopped() || ended_ == std::ssize(members_));
  }

  std::int64_t number() const { return number_; }
  const std::string& root_id() const { return lineage_.has_parent() ? lineage_.root_id : id_; }
  const std::string& client() const { return client_; }
  const ForkPlan& plan() const { return plan_; }
  const Member& member(int position) const { return members_[position]; }
  Lineage LineageOf(int position) const;
  Children counts() const { return counts_; }
  // Why it is stopped.
  bool is_cancelled() const { return is_cancelled_; }
  const std::optional<Failure>& failure() const { return failure_; }
  std::optional<int> failed_position() const { return failed_position_; }

  // The limit on the results, and the failure of a parent whose children's results pass it.
  std::int64_t result_limit() const;
  Failure ResultsTooLarge() const;

 private:
  // Links the children of each kind, in the order in which they fall due.
  void LinkChildren();
  void CountEnd(int position, bool has_succeeded, std::int64_t output_size);

  const std::int64_t number_;
  const std::string id_;
  const Lineage lineage_;
  const std::string client_;
  const ForkPlan plan_;
  std::vector<Member> members_;
  Children counts_;
  Children shown_counts_;
  int unfinished_ = 0;
  int ended_ = 0;
  std::int64_t result_size_ = 0;  // The least that the results so far will take.

  std::map<std::string, int> unreleased_;  // By handler.
  std::vector<int> firsts_;                // Of each kind, until `TakeReady` has given them.
  int last_given_ = -1;                    // The latest step or `then` that `TakeReady` gave.
  std::vector<int> refused_;

  bool is_cancelled_ = false;
  std::optional<Failure> failure_;
  std::optional<int> failed_position_;
  bool has_given_unwanted_ = false;
};

}  // namespace threadmill::service
