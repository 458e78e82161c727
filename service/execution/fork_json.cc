#include "service/execution/fork_json.h"

#include <optional>
#include <utility>

#include <simdjson.h>

#include "absl/strings/escaping.h"
#include "service/base/status.h"
#include "service/base/text.h"
#include "service/base/units.h"

namespace threadmill::service {
namespace {

using JsonValue = simdjson::dom::element;

// Each of these reads one field. An error follows the field's name.
absl::Status ReadForkField(JsonValue value, std::string& text) {
  std::string_view view;
  if (value.get(view)) return Invalid(" is not a string");
  text = view;
  return absl::OkStatus();
}

absl::Status ReadForkField(JsonValue value, int& number) {
  std::int64_t wide = 0;
  if (value.get(wide) || !std::in_range<int>(wide)) return Invalid(" is not an integer of 32 bits");
  number = static_cast<int>(wide);
  return absl::OkStatus();
}

absl::Status ReadForkField(JsonValue value, Duration& span) {
  double seconds = 0;
  if (value.get(seconds) || seconds < 0 ||
      absl::Seconds(seconds) > absl::FromChrono(std::chrono::nanoseconds(kLongestDuration)))
    return Invalid(" is not a number of seconds from 0 to 366 days");
  span = absl::ToChronoNanoseconds(absl::Seconds(seconds));
  return absl::OkStatus();
}

absl::Status ReadForkField(JsonValue value, StringMap& params) {
  simdjson::dom::object object;
  if (value.get(object)) return Invalid(" is not an object");
  for (const auto [name, text] : object) {
    if (!ReadForkField(text, params[std::string(name)]).ok())
      return Invalid(" has ", Quoted(name), ", whose value is not a string");
  }
  return absl::OkStatus();
}

absl::Status ReadForkPayload(JsonValue value, std::string& payload) {
  std::string_view text;
  if (value.get(text) || !absl::Base64Unescape({text.data(), text.size()}, &payload))
    return Invalid(" is not base64");
  return absl::OkStatus();
}

absl::Status ReadRequestField(std::string_view name, JsonValue value, Request& request) {
  if (name == "handler") return ReadForkField(value, request.handler);
  if (name == "payload") return ReadForkPayload(value, request.payload);
  if (name == "params") return ReadForkField(value, request.params);
  if (name == "content_type") return ReadForkField(value, request.content_type);
  if (name == "key") return ReadForkField(value, request.key);
  if (name == "priority") return ReadForkField(value, request.priority);
  if (name == "delay") return ReadForkField(value, request.delay);
  if (name == "timeout") return ReadForkField(value, request.timeout);
  if (name == "queue_timeout") return ReadForkField(value, request.queue_timeout);
  return Invalid(" is not an option of a forked task; those are handler, payload, params, ",
                 "content_type, key, priority, delay, timeout and queue_timeout");
}

// An error follows the request's own name.
absl::Status ReadForkRequest(JsonValue value, Request& request) {
  simdjson::dom::object object;
  if (value.get(object)) return Invalid(" is not an object");
  for (const auto [name, field] : object) {
    if (field.is_null()) continue;
    if (const absl::Status read = ReadRequestField(name, field, request); !read.ok())
      return Invalid(".", Shortened(name, 64), read.message());
  }
  return request.handler.empty() ? Invalid(" names no handler") : absl::OkStatus();
}

struct ForkFields {
  std::vector<JsonValue> requests;  // The children's, and then that of any `then`.
  bool has_then = false;
  bool continues = false;
};

absl::Status ReadForkChildren(JsonValue value, std::vector<JsonValue>& requests) {
  simdjson::dom::array children;
  if (value.get(children)) return Invalid("tasks is not an array");
  if (children.size() > ForkPlan::kMostChildren) {
    return Invalid("it has ", children.size(), " children; the most is ", ForkPlan::kMostChildren);
  }
  requests.clear();
  for (const JsonValue child : children) requests.push_back(child);
  return absl::OkStatus();
}

absl::StatusOr<ForkFields> ReadForkFields(simdjson::dom::object fork) {
  ForkFields fields;
  std::optional<JsonValue> then;
  std::string on_failure = "cancel";
  for (const auto [name, value] : fork) {
    if (value.is_null()) continue;
    if (name == "tasks") {
      RETURN_IF_ERROR(ReadForkChildren(value, fields.requests));
    } else if (name == "then") {
      then = value;
    } else if (name != "on_failure") {
      return Invalid("it has ", Quoted(name), "; its fields are tasks, then and on_failure");
    } else if (!ReadForkField(value, on_failure).ok()) {
      on_failure.clear();
    }
  }
  fields.continues = on_failure == "continue";
  if (!fields.continues && on_failure != "cancel")
    return Invalid(R"(on_failure is neither "cancel" nor "continue")");
  fields.has_then = then.has_value();
  if (then) fields.requests.push_back(*then);
  return fields;
}

}  // namespace

absl::StatusOr<ForkPlan> ParseFork(const std::string& json, const std::string& key) {
  simdjson::dom::parser parser;
  simdjson::dom::object fork;
  if (parser.parse(json).get(fork)) return Invalid("it is not a JSON object");
  ASSIGN_OR_RETURN(const ForkFields fields, ReadForkFields(fork));
  ForkPlan plan = {.has_then = fields.has_then, .continues = fields.continues};
  plan.tasks.resize(fields.requests.size(), {{.key = key}});
  for (int i = 0; i < std::ssize(plan.tasks); ++i) {
    const absl::Status read = ReadForkRequest(fields.requests[i], plan.tasks[i].request);
    if (!read.ok()) return Invalid(FieldOfPlannedTask(plan, i), read.message());
  }
  return plan;
}

std::string FieldOfPlannedTask(const ForkPlan& plan, int position) {
  if (position == plan.child_count()) return "then";
  return absl::StrCat(plan.is_steps ? "steps[" : "tasks[", position, "]");
}

}  // namespace threadmill::service
