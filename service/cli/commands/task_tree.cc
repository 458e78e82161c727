// `task tree`.
#include <map>
#include <vector>

#include "service/base/text.h"
#include "service/cli/client.h"
#include "service/cli/commands/commands.h"
#include "service/cli/render/console.h"
#include "service/cli/render/describe.h"

namespace threadmill::service {
namespace {

// Of one parent's children in one state, the rest are only counted. JSON has them all.
constexpr int kMostAlikeInTree = 20;
// A long chain of `then` stops moving to the right at this many bytes.
constexpr std::size_t kLongestTreeIndent = 400;

// A task, or else a `note` about tasks that are left out.
struct TreeLine {
  v1::Task task = {};
  std::string note = {};
  std::string indent = {};
  std::string branch = {};
};

std::string TextOf(const TreeLine& line) {
  const v1::Task& task = line.task;
  if (task.id().empty()) return absl::StrCat(line.indent, line.branch, line.note, "\n");
  return absl::StrCat(line.indent, line.branch, task.handler(), "  ", task.id(), "  ",
                      task.has_children() ? Word(task.state()) : Outcome(task),
                      task.has_children() ? "  children: " + ChildrenOf(task) : "", "\n");
}

// Without their indents and branches.
absl::StatusOr<std::vector<TreeLine>> ListBelow(const Client& client, const v1::Task& parent) {
  std::vector<TreeLine> lines;
  std::map<std::string, int> by_state;
  int listed = 0;
  v1::ListTasksRequest request;
  request.mutable_filter()->set_parent_id(parent.id());
  request.set_page_size(1000);
  do {
    ASSIGN_OR_RETURN(const auto page, client.Call(&Stub::ListTasks, request));
    for (const v1::Task& task : page.tasks()) {
      if (client.wants_json() || ++by_state[Word(task.state())] <= kMostAlikeInTree)
        lines.push_back({task});
    }
    listed += page.tasks_size();
    request.set_page_token(page.next_page_token());
  } while (!request.page_token().empty());
  if (client.wants_json()) return lines;

  for (const auto& [state, count] : by_state) {
    if (count > kMostAlikeInTree)
      lines.push_back({.note = absl::StrCat(count - kMostAlikeInTree, " more ", state)});
  }
  if (const int unlisted = parent.children().total() - listed; unlisted > 0) {
    lines.push_back({.note = absl::StrCat(
                         unlisted, HasEnded(parent) ? " more were never queued or are not retained"
                                                    : " more are not queued yet")});
  }
  return lines;
}

}  // namespace

Exit RunTaskTree(const Client& client, const std::string& id) {
  v1::GetTaskRequest request;
  ASSIGN_OR_RETURN(*request.mutable_id(), ReadText("the id", id));
  ASSIGN_OR_RETURN(const auto root, client.Call(&Stub::GetTask, request));
  const std::string last_branch = "└─ ";
  for (std::vector<TreeLine> left = {{root.task()}}; !left.empty();) {
    const TreeLine line = std::move(left.back());
    left.pop_back();
    RETURN_IF_ERROR(Print(client.wants_json() ? JsonLine(line.task) : TextOf(line)));
    if (!line.task.has_children()) continue;
    std::string indent = line.indent;
    if (!line.branch.empty() && indent.size() < kLongestTreeIndent)
      indent += line.branch == last_branch ? "   " : "│  ";
    ASSIGN_OR_RETURN(std::vector<TreeLine> below, ListBelow(client, line.task));
    for (auto next = below.rbegin(); next != below.rend(); ++next) {
      next->indent = indent;
      next->branch = next == below.rbegin() ? last_branch : "├─ ";
      left.push_back(std::move(*next));
    }
  }
  return kExitSuccess;
}

}  // namespace threadmill::service
