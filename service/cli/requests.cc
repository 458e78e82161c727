#include "service/cli/requests.h"

#include <limits>

#include <google/protobuf/util/time_util.h>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "service/base/status.h"
#include "service/base/text.h"
#include "service/base/units.h"
#include "service/cli/describe.h"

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

absl::StatusOr<std::int64_t> ReadCapacity(const std::string& flag, const std::string& text) {
  if (absl::EqualsIgnoreCase(text, "unbounded")) return -1;
  absl::StatusOr<std::int64_t> capacity = ReadInteger(flag, text, 0, Int32::max());
  if (capacity.ok()) return capacity;
  return Invalid(capacity.status().message(), ", or the word unbounded");
}

absl::Status ReadSetting(const std::string& key, const std::string& text,
                         v1::PoolSettings& settings) {
  const std::string flag = FlagFor(key);
  const auto* field = v1::PoolSettings::descriptor()->FindFieldByName(key);
  const auto* fields = v1::PoolSettings::GetReflection();
  if (key == "keep_alive") {
    ASSIGN_OR_RETURN(*settings.mutable_keep_alive(), ReadDuration(flag, text));
  } else if (key == "queue_capacity") {
    ASSIGN_OR_RETURN(const std::int64_t capacity, ReadCapacity(flag, text));
    settings.set_queue_capacity(capacity);
  } else if (field->enum_type() != nullptr) {
    ASSIGN_OR_RETURN(const int value, ReadEnum(flag, text, *field->enum_type()));
    fields->SetEnumValue(&settings, field, value);
  } else if (field->type() == google::protobuf::FieldDescriptor::TYPE_BOOL) {
    fields->SetBool(&settings, field, text == "true");
  } else {
    ASSIGN_OR_RETURN(const std::int64_t size, ReadInteger(flag, text, 0, Int32::max()));
    fields->SetInt32(&settings, field, static_cast<std::int32_t>(size));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::string> ReadText(const std::string& flag, const std::string& text) {
  if (!IsUtf8(text)) return Invalid(flag, " is ", Quoted(text), ", which is not UTF-8");
  return text;
}

absl::StatusOr<std::int64_t> ReadInteger(const std::string& flag, const std::string& text,
                                         std::int64_t least, std::int64_t most) {
  std::int64_t number = 0;
  if (absl::SimpleAtoi(text, &number) && number >= least && number <= most) return number;
  return Invalid(flag, " is ", Quoted(text), "; write a whole number from ", least, " to ", most);
}

absl::StatusOr<google::protobuf::Duration> ReadDuration(const std::string& flag,
                                                        const std::string& text) {
  const absl::StatusOr<Duration> duration = ParseDuration(text);
  if (!duration.ok()) return Invalid(flag, " ", duration.status().message());
  return google::protobuf::util::TimeUtil::NanosecondsToDuration(duration->count());
}

absl::StatusOr<int> ReadEnum(const std::string& flag, const std::string& text,
                             const google::protobuf::EnumDescriptor& type) {
  const std::string wanted = absl::StrReplaceAll(absl::AsciiStrToLower(text), {{"-", "_"}});
  std::vector<std::string> words;
  for (int i = 1; i < type.value_count(); ++i) {
    const int number = type.value(i)->number();
    if (words.emplace_back(Word(type, number)) == wanted) return number;
  }
  return Invalid(flag, " is ", Quoted(text), "; write one of ", absl::StrJoin(words, ", "));
}

absl::StatusOr<v1::SubmitRequest> ReadTask(const TaskFlags& flags) {
  v1::SubmitRequest request;
  request.set_wait(true);
  ASSIGN_OR_RETURN(*request.mutable_handler(), ReadText("the handler", flags.handler));
  for (const std::string& word : flags.params) {
    RETURN_IF_ERROR(ReadParam(word, request));
  }
  if (flags.timeout) {
    ASSIGN_OR_RETURN(*request.mutable_timeout(), ReadDuration("--timeout", *flags.timeout));
  }
  if (flags.queue_timeout) {
    ASSIGN_OR_RETURN(*request.mutable_queue_timeout(),
                     ReadDuration("--queue-timeout", *flags.queue_timeout));
  }
  if (flags.delay) {
    ASSIGN_OR_RETURN(*request.mutable_delay(), ReadDuration("--delay", *flags.delay));
  }
  if (flags.priority) {
    ASSIGN_OR_RETURN(const std::int64_t priority,
                     ReadInteger("--priority", *flags.priority, Int32::min(), Int32::max()));
    request.set_priority(static_cast<std::int32_t>(priority));
  }
  return request;
}

absl::StatusOr<v1::UpdatePoolRequest> ReadUpdate(const UpdateFlags& flags) {
  v1::UpdatePoolRequest request;
  ASSIGN_OR_RETURN(*request.mutable_pool(), ReadText("the pool", flags.pool));
  for (const auto& [key, value] : flags.settings) {
    if (!value) continue;
    RETURN_IF_ERROR(ReadSetting(key, *value, *request.mutable_settings()));
    request.mutable_update_mask()->add_paths(key);
  }
  if (!request.has_update_mask()) {
    return Invalid("name a setting to change; see threadmill pool update --help");
  }
  return request;
}

}  // namespace threadmill::service
