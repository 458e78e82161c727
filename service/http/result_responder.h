// Answers with a task's output, with why it has none, or with the task that was just admitted.
#pragma once

#include "service/api/json.h"
#include "service/http/following_responder.h"
#include "service/http/request_fields.h"

namespace threadmill::service {

// The media type of a handler's output.
inline std::string OutputTypeOf(const Api& api, const std::string& handler) {
  const std::shared_ptr<const ConfigSnapshot> snapshot = api.pools.snapshot();
  const auto found = snapshot->config.handlers.find(handler);
  return found == snapshot->config.handlers.end() ? HandlerConfig().content_type
                                                  : found->second.content_type;
}

class ResultResponder final : public FollowingResponder {
 public:
  using FollowingResponder::FollowingResponder;

  // Makes an output an attachment. `name` must need no escaping.
  void SaveAs(std::string name) { file_name_ = std::move(name); }

 private:
  void SendEvent(const v1::TaskEvent& event) override {
    if (event.has_task()) return SendHead(event.task());
    const std::string_view piece = std::string_view(event.output().data()).substr(0, left_);
    left_ -= std::ssize(piece);
    exchange().Write(piece, left_ == 0);
  }

  void SendHead(const v1::Task& task) {
    exchange().AddHeader(kTaskIdField, task.id());
    if (delivery() == Delivery::kAdmission) {
      // Relative to /v1/handlers/NAME, so that it holds under any prefix that a proxy adds.
      exchange().AddHeader("Location", "../tasks/" + task.id());
      exchange().AddHeader("Preference-Applied", "respond-async");
      return exchange().Respond(202, "application/json", ToJson(task) + "\n");
    }
    if (task.evicted()) {
      return RespondWith(
          exchange(), {410, "EVICTED",
                       "this request has been run, and its result is no longer retained", &task});
    }
    if (task.state() == v1::TASK_STATE_SUCCEEDED) return BeginOutput(task);
    if (submits()) return RespondWith(exchange(), ProblemOf(task));
    const std::string state = Word(*v1::TaskState_descriptor(), task.state());
    RespondWith(
        exchange(),
        {409, "NO_OUTPUT",
         "only a task that has succeeded has an output, and this one's state is " + state, &task});
  }

  void BeginOutput(const v1::Task& task) {
    const std::int64_t size = task.output_size();
    const std::optional<ByteRange> range =
        submits() ? std::nullopt : ReadRange(exchange().request().Header("range"), size);
    if (range && range->end <= range->start) {
      exchange().AddHeader("Content-Range", absl::StrCat("bytes */", size));
      return RespondWith(exchange(), {416, "INVALID_REQUEST",
                                      absl::StrCat("the range is outside the output, which has ",
                                                   size, " bytes")});
    }
    if (range) {
      exchange().AddHeader("Content-Range",
                           absl::StrCat("bytes ", range->start, "-", range->end - 1, "/", size));
      following_call().SkipOutput(range->start);
    }
    if (!submits()) exchange().AddHeader("Accept-Ranges", "bytes");
    exchange().AddHeader("Content-Type", OutputTypeOf(exchange().api(), task.handler()));
    if (!file_name_.empty())
      exchange().AddHeader("Content-Disposition", "attachment; filename=\"" + file_name_ + "\"");
    // A browser shows it, if at all, with no scripts and outside this origin.
    exchange().AddHeader("Content-Security-Policy", "sandbox; default-src 'none'");
    left_ = range ? range->end - range->start : size;
    exchange().Begin(range ? 206 : 200, left_);
    if (left_ == 0) return exchange().Write("", /*is_last=*/true);
    Soon([this] { OnSent(); });  // The head goes out with the first bytes.
  }

  void Finish(const absl::Status& status) override {
    if (exchange().has_begun() && left_ > 0) return exchange().Cut();
    if (!exchange().has_begun()) CallResponder::Finish(status);
  }

  std::string file_name_;
  std::int64_t left_ = 0;  // Of the body.
};

}  // namespace threadmill::service
