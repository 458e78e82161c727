#include "service/model/fork_plan.h"

#include <bit>

#include "service/base/big_endian.h"

namespace threadmill::service {
namespace {

// A stored number is a length of one byte, and then the number's bytes without leading zeros.
void AppendNumber(std::string& bytes, std::int64_t number) {
  const auto value = static_cast<std::uint64_t>(number);
  const int width = static_cast<int>(std::bit_width(value) + 7) / 8;
  bytes += static_cast<char>(width);
  AppendBigEndian(bytes, value, width);
}

std::int64_t TakeNumber(std::string_view& bytes) {
  if (bytes.empty()) return 0;
  const std::string_view digits = bytes.substr(1, static_cast<unsigned char>(bytes.front()));
  bytes.remove_prefix(1 + digits.size());
  return static_cast<std::int64_t>(ReadBigEndian(digits));
}

void AppendPlannedTask(std::string& bytes, const PlannedTask& task) {
  const Request& request = task.request;
  const std::string params = EncodeParams(request.params);
  for (const std::string* text :
       {&request.handler, &request.payload, &params, &request.key, &request.content_type,
        &task.output_type, &task.succeeded_as, &task.rerun_plan})
    AppendString(bytes, *text);
  for (const Duration span : {request.timeout, request.queue_timeout, request.delay})
    AppendNumber(bytes, span.count());
  AppendNumber(bytes, request.priority);
}

PlannedTask TakePlannedTask(std::string_view& bytes) {
  PlannedTask task;
  Request& request = task.request;
  std::string params;
  for (std::string* text :
       {&request.handler, &request.payload, &params, &request.key, &request.content_type,
        &task.output_type, &task.succeeded_as, &task.rerun_plan})
    *text = TakeString(bytes);
  request.params = DecodeParams(params);
  for (Duration* span : {&request.timeout, &request.queue_timeout, &request.delay})
    *span = std::chrono::nanoseconds(TakeNumber(bytes));
  request.priority = static_cast<int>(TakeNumber(bytes));
  return task;
}

}  // namespace

std::string ForkPlan::Encode() const {
  std::string bytes;
  for (const bool flag : {has_then, continues, is_steps}) AppendNumber(bytes, flag ? 1 : 0);
  for (const std::int64_t number : {payload_limit, output_limit}) AppendNumber(bytes, number);
  AppendString(bytes, key);
  AppendNumber(bytes, absl::ToUnixNanos(time));
  AppendString(bytes, trace ? trace->ToString() : "");
  for (const PlannedTask& task : tasks) AppendPlannedTask(bytes, task);
  return bytes;
}

std::set<std::string> ForkPlan::Handlers() const {
  std::set<std::string> handlers;
  for (const PlannedTask& task : tasks) {
    if (task.succeeded_as.empty()) handlers.insert(task.request.handler);
  }
  return handlers;
}

ForkPlan ForkPlan::Decode(std::string_view bytes) {
  ForkPlan plan = {.has_then = TakeNumber(bytes) != 0,
                   .continues = TakeNumber(bytes) != 0,
                   .is_steps = TakeNumber(bytes) != 0,
                   .payload_limit = TakeNumber(bytes),
                   .output_limit = TakeNumber(bytes),
                   .key = TakeString(bytes),
                   .time = absl::FromUnixNanos(TakeNumber(bytes)),
                   .trace = TraceContext::Parse(TakeString(bytes))};
  while (!bytes.empty()) plan.tasks.push_back(TakePlannedTask(bytes));
  return plan;
}

}  // namespace threadmill::service
