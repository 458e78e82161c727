// Answers with a task's events, as server-sent events.
#pragma once

#include <chrono>

#include <re2/re2.h>

#include "absl/strings/escaping.h"
#include "service/api/json.h"
#include "service/base/text.h"
#include "service/http/following_responder.h"

namespace threadmill::service {

// An event's id is where to resume: the attempt, and the offsets in its output and in the log.
class EventStreamResponder final : public FollowingResponder {
 public:
  // The id of the last event. Whoever has seen it has seen all.
  static constexpr const char* kEndId = "end";

  static absl::Status ReadEventId(const std::string& id, v1::WatchTaskRequest& place) {
    static const RE2 kId(R"((\d{1,9})-(\d{1,18})-(\d{1,18}))");
    int attempt = 0;
    std::int64_t output = 0;
    std::int64_t log = 0;
    if (!id.empty() && !RE2::FullMatch(id, kId, &attempt, &output, &log)) {
      return Invalid("Last-Event-ID is ", Quoted(id), ", which is no event's id");
    }
    place.set_attempt(attempt);
    place.set_output_offset(output);
    place.set_log_offset(log);
    return absl::OkStatus();
  }

  EventStreamResponder(Exchange& exchange, v1::RunRequest first)
      : FollowingResponder(exchange, Delivery::kLive, std::move(first)) {}
  EventStreamResponder(Exchange& exchange, const v1::WatchTaskRequest& watch)
      : FollowingResponder(exchange, Delivery::kLive, watch), place_(watch) {}

 private:
  // Proxies cut a stream that is quiet for a minute or so.
  static constexpr std::chrono::seconds kHeartbeat{15};

  void SendEvent(const v1::TaskEvent& event) override {
    if (!exchange().has_begun()) {
      exchange().AddHeader(kTaskIdField, event.task().id());
      exchange().AddHeader("Content-Type", "text/event-stream");
      exchange().AddHeader("X-Accel-Buffering", "no");  // For nginx.
      exchange().Begin(200, std::nullopt);
    }
    if (event.has_task()) return Emit("task", ToJson(event.task()));
    if (event.has_progress()) return Emit("progress", ToJson(event.progress()));
    if (event.has_output()) {
      place_.set_attempt(event.output().attempt());
      place_.set_output_offset(event.output().offset() + std::ssize(event.output().data()));
      return Emit("output", ToJson(event.output()));
    }
    place_.set_log_offset(event.log_end());
    Emit("log", absl::StrCat(R"({"data":")", absl::Base64Escape(event.log()), R"("})"));
  }

  void Emit(const char* name, const std::string& json) {
    Write(absl::StrCat("event: ", name, "\nid: ", place_.attempt(), "-", place_.output_offset(),
                       "-", place_.log_offset(), "\ndata: ", json, "\n\n"));
  }
  void OnTimer() override { Write(":\n\n"); }
  void Write(const std::string& text) {
    exchange().Write(text, /*is_last=*/false);
    exchange().WakeAfter(kHeartbeat);
  }

  void Finish(const absl::Status& status) override {
    if (!exchange().has_begun()) return CallResponder::Finish(status);
    exchange().Write(status.ok() ? absl::StrCat("event: end\nid: ", kEndId, "\ndata: {}\n\n")
                                 : absl::StrCat("event: refusal\ndata: ", R"({"reason":")",
                                                NameOf(ReasonOf(status)), R"(","detail":)",
                                                JsonString(MessageOf(status)), "}\n\n"),
                     /*is_last=*/true);
  }

  v1::WatchTaskRequest place_;
};

}  // namespace threadmill::service
