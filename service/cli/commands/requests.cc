#include "service/cli/commands/requests.h"

#include <bit>
#include <limits>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "service/api/wire.h"
#include "service/base/text.h"
#include "service/config/node.h"

namespace threadmill::service {
namespace {

using Int32 = std::numeric_limits<std::int32_t>;

absl::Status ReadParam(const std::string& word, v1::SubmitRequest& request) {
  RETURN_IF_ERROR(ReadText("--param", word).status());
  const std::size_t equals = word.find('=');
  if (equals == 0 || equals == std::string::npos) {
    return Invalid("--param is ", Quoted(word), "; write NAME=VALUE");
  }
  const std::string name = word.substr(0, equals);
  if (request.params().contains(name)) return Invalid("--param gives ", Quoted(name), " twice");
  (*request.mutable_params())[name] = word.substr(equals + 1);
  return absl::OkStatus();
}

// The number of the value whose `Word` is `text`, in any letter case.
absl::StatusOr<int> ReadEnum(const std::string& flag, const std::string& text,
                             const google::protobuf::EnumDescriptor& type) {
  if (const std::optional<int> number = EnumNumber(type, Canonical(text))) return *number;
  std::vector<std::string> words;
  for (int i = 1; i < type.value_count(); ++i) words.push_back(Word(type, type.value(i)->number()));
  return Invalid(flag, " is ", Quoted(text), "; write one of ", absl::StrJoin(words, ", "));
}

absl::StatusOr<std::int64_t> ReadSetting(const PoolSetting& setting, const std::string& text) {
  using enum PoolSetting::Type;
  const std::string flag = FlagFor(setting.name);
  if (setting.type == kSwitch) return text == "true" ? 1 : 0;
  if (setting.may_be_none && absl::EqualsIgnoreCase(text, "none")) return 0;
  if (setting.type == kRate) {
    ASSIGN_OR_RETURN(const double rate, Named(flag, ParseRate(text)));
    return std::bit_cast<std::int64_t>(rate);
  }
  if (setting.type == kDuration) {
    ASSIGN_OR_RETURN(const Duration duration, Named(flag, ParseDuration(text)));
    return duration.count();
  }
  if (setting.type == kChoice) {
    const google::protobuf::EnumDescriptor& type = *WireField(setting)->enum_type();
    ASSIGN_OR_RETURN(const int number, ReadEnum(flag, text, type));
    return std::ranges::find(setting.choices, Word(type, number)) - setting.choices.begin();
  }
  if (setting.type == kCapacity && absl::EqualsIgnoreCase(text, "unbounded")) return kUnbounded;
  absl::StatusOr<std::int64_t> count =
      ReadInteger(flag, text, setting.may_be_none ? 1 : 0, Int32::max());
  if (count.ok() || (setting.type == kCount && !setting.may_be_none)) return count;
  return Invalid(count.status().message(), ", or the word ",
                 setting.may_be_none ? "none" : "unbounded");
}

absl::Status ReadMoment(const char* flag, const std::string& text,
                        google::protobuf::Timestamp& to) {
  absl::Time time;
  if (const absl::StatusOr<Duration> ago = ParseDuration(text); ago.ok()) {
    time = absl::Now() - absl::FromChrono(std::chrono::nanoseconds(*ago));
  } else if (!absl::ParseTime(absl::RFC3339_full, text, &time, nullptr)) {
    return Invalid(
        flag, " is ", Quoted(text),
        "; write how long ago, such as 2h, or a time with its zone, such as 2030-01-31T09:00:00Z");
  }
  ToWire(time, to);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::int64_t> ReadInteger(const std::string& flag, const std::string& text,
                                         std::int64_t least, std::int64_t most) {
  std::int64_t number = 0;
  if (absl::SimpleAtoi(text, &number) && number >= least && number <= most) return number;
  return Invalid(flag, " is ", Quoted(text), "; write a whole number from ", least, " to ", most);
}

absl::StatusOr<v1::SubmitRequest> ReadTask(const TaskFlags& flags) {
  v1::SubmitRequest request;
  request.set_wait(true);
  request.set_cancel_on_leave(true);
  ASSIGN_OR_RETURN(*request.mutable_handler(), ReadText("the handler", flags.handler));
  ASSIGN_OR_RETURN(*request.mutable_key(), ReadText("--key", flags.key));
  ASSIGN_OR_RETURN(*request.mutable_content_type(), ReadText("--content-type", flags.content_type));
  for (const std::string& word : flags.params) RETURN_IF_ERROR(ReadParam(word, request));
  if (flags.timeout)
    RETURN_IF_ERROR(ReadDuration("--timeout", *flags.timeout, *request.mutable_timeout()));
  if (flags.queue_timeout)
    RETURN_IF_ERROR(
        ReadDuration("--queue-timeout", *flags.queue_timeout, *request.mutable_queue_timeout()));
  if (flags.delay) RETURN_IF_ERROR(ReadDuration("--delay", *flags.delay, *request.mutable_delay()));
  if (flags.priority) {
    ASSIGN_OR_RETURN(const std::int64_t priority,
                     ReadInteger("--priority", *flags.priority, Int32::min(), Int32::max()));
    request.set_priority(static_cast<std::int32_t>(priority));
  }
  return request;
}

absl::StatusOr<v1::TaskFilter> ReadFilter(const FilterFlags& flags) {
  v1::TaskFilter filter;
  for (const std::string& id : flags.ids) {
    ASSIGN_OR_RETURN(*filter.add_ids(), ReadText("the id", id));
  }
  ASSIGN_OR_RETURN(*filter.mutable_pool(), ReadText("--pool", flags.pool));
  ASSIGN_OR_RETURN(*filter.mutable_handler(), ReadText("--handler", flags.handler));
  ASSIGN_OR_RETURN(*filter.mutable_client(), ReadText("--client", flags.client));
  ASSIGN_OR_RETURN(*filter.mutable_key(), ReadText("--key", flags.key));
  ASSIGN_OR_RETURN(*filter.mutable_request_id(), ReadText("--request-id", flags.request_id));
  ASSIGN_OR_RETURN(*filter.mutable_parent_id(), ReadText("--parent", flags.parent));
  ASSIGN_OR_RETURN(const std::string reason, ReadText("--reason", flags.reason));
  filter.set_failure_reason(absl::StrReplaceAll(absl::AsciiStrToUpper(reason), {{"-", "_"}}));
  for (const std::string& word : flags.states) {
    ASSIGN_OR_RETURN(const int state, ReadEnum("--state", word, *v1::TaskState_descriptor()));
    filter.add_states(static_cast<v1::TaskState>(state));
  }
  if (flags.since)
    RETURN_IF_ERROR(ReadMoment("--since", *flags.since, *filter.mutable_created_after()));
  if (flags.until)
    RETURN_IF_ERROR(ReadMoment("--until", *flags.until, *filter.mutable_created_before()));
  return filter;
}

absl::StatusOr<v1::UpdatePoolRequest> ReadUpdate(const UpdateFlags& flags) {
  v1::UpdatePoolRequest request;
  ASSIGN_OR_RETURN(*request.mutable_pool(),
                   ReadText("the pool", flags.pool.value_or(kDefaultName)));
  for (const PoolSetting& setting : AllPoolSettings()) {
    const auto flag = flags.settings.find(setting.name);
    if (flag == flags.settings.end() || !flag->second) continue;
    ASSIGN_OR_RETURN(const std::int64_t value, ReadSetting(setting, *flag->second));
    ToWire(setting, value, *request.mutable_settings());
    request.mutable_update_mask()->add_paths(setting.name);
  }
  request.set_all_replicas(flags.all_replicas);
  if (!request.has_update_mask()) {
    return Invalid("name a setting to change; see threadmill pool update --help");
  }
  return request;
}

}  // namespace threadmill::service
