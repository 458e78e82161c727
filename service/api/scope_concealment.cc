// What a named client is not shown. Both lists here say what it may see, so a new field of a task
// and a new kind of refusal are hidden until they are added.
#include <algorithm>
#include <array>
#include <vector>

#include "absl/strings/cord.h"
#include "absl/strings/str_join.h"
#include "service/api/scope.h"
#include "threadmill/v1/executor.pb.h"

namespace threadmill::service {
namespace {

using google::protobuf::FieldDescriptor;

constexpr std::array kShownTaskFields = {
    v1::Task::kIdFieldNumber,           v1::Task::kHandlerFieldNumber,
    v1::Task::kPoolFieldNumber,         v1::Task::kStateFieldNumber,
    v1::Task::kOutputFieldNumber,       v1::Task::kLogFieldNumber,
    v1::Task::kFailureFieldNumber,      v1::Task::kCreateTimeFieldNumber,
    v1::Task::kStartTimeFieldNumber,    v1::Task::kEndTimeFieldNumber,
    v1::Task::kAttemptCountFieldNumber, v1::Task::kRequestIdFieldNumber,
    v1::Task::kRequestFieldNumber,      v1::Task::kOutputSizeFieldNumber,
    v1::Task::kProgressFieldNumber,     v1::Task::kKeyFieldNumber,
    v1::Task::kRerunOfFieldNumber,      v1::Task::kDueTimeFieldNumber,
    v1::Task::kAttemptsFieldNumber,     v1::Task::kEvictedFieldNumber,
    v1::Task::kParentIdFieldNumber,     v1::Task::kChildrenFieldNumber,
    v1::Task::kClientFieldNumber,       v1::Task::kWasRerunFieldNumber};

// Their messages speak only of the caller's own request, token or share.
constexpr std::array kShownReasons = {
    Reason::kInvalidRequest, Reason::kKeyFull,  Reason::kPoolShutDown,  Reason::kRequestIdReused,
    Reason::kBadToken,       Reason::kNotAdmin, Reason::kWrongTokenKind};

const std::vector<const FieldDescriptor*>& HiddenTaskFields() {
  static const std::vector<const FieldDescriptor*> kHidden = [] {
    std::vector<const FieldDescriptor*> hidden;
    for (int i = 0; i < v1::Task::descriptor()->field_count(); ++i) {
      const FieldDescriptor* const field = v1::Task::descriptor()->field(i);
      if (std::ranges::count(kShownTaskFields, field->number()) == 0) hidden.push_back(field);
    }
    return hidden;
  }();
  return kHidden;
}

void ConcealFailure(v1::Failure& failure) {
  if (failure.reason() == Failure{FailureReason::kInvalidInput}.ReasonName()) return;
  failure.set_message("only the server's operator can see the details");
  failure.clear_code();
}

// A command's progress message is a line of its log.
void ConcealTask(v1::Task& task, bool shows_logs) {
  for (const FieldDescriptor* const field : HiddenTaskFields())
    v1::Task::GetReflection()->ClearField(&task, field);
  for (v1::Attempt& attempt : *task.mutable_attempts()) {
    attempt.clear_instance();
    if (!shows_logs && attempt.has_failure()) ConcealFailure(*attempt.mutable_failure());
  }
  if (shows_logs) return;
  task.clear_log();
  if (task.has_progress()) task.mutable_progress()->clear_message();
  if (task.has_failure()) ConcealFailure(*task.mutable_failure());
}

std::vector<google::protobuf::Message*> MessagesIn(google::protobuf::Message& message) {
  const google::protobuf::Reflection& reflection = *message.GetReflection();
  std::vector<const FieldDescriptor*> fields;
  reflection.ListFields(message, &fields);
  std::vector<google::protobuf::Message*> inner;
  for (const FieldDescriptor* const field : fields) {
    if (field->message_type() == nullptr) continue;
    if (!field->is_repeated()) inner.push_back(reflection.MutableMessage(&message, field));
    for (int i = 0; field->is_repeated() && i < reflection.FieldSize(message, field); ++i)
      inner.push_back(reflection.MutableRepeatedMessage(&message, field, i));
  }
  return inner;
}

}  // namespace

std::optional<std::string> Scope::PlainMessage(Reason reason) const {
  if (std::ranges::count(kShownReasons, reason) > 0) return std::nullopt;
  if (reason == Reason::kUnknownTask)
    return "there is no such task; its result is not retained, or it was never accepted";
  if (reason == Reason::kUnknownPool) return "there is no such pool";
  if (reason != Reason::kUnknownHandler) return "the server cannot take this call now; try again";
  std::vector<std::string> usable;
  const std::shared_ptr<const ConfigSnapshot> snapshot = pools_->snapshot();
  for (const auto& [name, destination] : snapshot->handlers) {
    if (MayUse(name)) usable.push_back(name);
  }
  return "there is no such handler; the handlers are " +
         (usable.empty() ? "none" : absl::StrJoin(usable, ", "));
}

absl::Status Scope::Conceal(const absl::Status& refusal) const {
  const std::optional<std::string> message =
      client_ && !refusal.ok() ? PlainMessage(ReasonOf(refusal)) : std::nullopt;
  if (!message) return refusal;
  absl::Status plain(
      refusal.code(),
      *message +
          (IsUnsafeToRepeat(refusal) ? ", but note that the task may have been stored" : ""));
  refusal.ForEachPayload(
      [&plain](absl::string_view key, const absl::Cord& note) { plain.SetPayload(key, note); });
  return plain;
}

void Scope::Conceal(google::protobuf::Message& reply) const {  // NOLINT(misc-no-recursion)
  if (!client_) return;
  const google::protobuf::Descriptor* const type = reply.GetDescriptor();
  if (type == v1::Task::descriptor())
    return ConcealTask(static_cast<v1::Task&>(reply), shows_logs());
  if (type == v1::Refusal::descriptor()) {
    auto& refusal = static_cast<v1::Refusal&>(reply);
    refusal.set_message(PlainMessage(*ReasonNamed(refusal.reason())).value_or(refusal.message()));
  }
  if (type == v1::TaskEvent::descriptor() && !shows_logs()) {
    auto& event = static_cast<v1::TaskEvent&>(reply);
    if (event.has_progress()) event.mutable_progress()->clear_message();
    event.clear_log();
  }
  for (google::protobuf::Message* const inner : MessagesIn(reply)) Conceal(*inner);
}

}  // namespace threadmill::service
