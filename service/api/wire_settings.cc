// Pool settings and enums on the wire. They are matched to the service's own by name.
#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "service/api/wire.h"
#include "service/base/text.h"

namespace threadmill::service {

std::string Word(const google::protobuf::EnumDescriptor& type, int number) {
  const auto* value = type.FindValueByNumber(number);
  if (value == nullptr) return std::to_string(number);
  const std::size_t prefix = type.value(0)->name().rfind('_') + 1;  // Before "UNSPECIFIED".
  return absl::AsciiStrToLower(value->name().substr(prefix));
}

std::optional<int> EnumNumber(const google::protobuf::EnumDescriptor& type, std::string_view word) {
  for (int i = 1; i < type.value_count(); ++i) {
    if (Word(type, type.value(i)->number()) == word) return type.value(i)->number();
  }
  return std::nullopt;
}

const google::protobuf::FieldDescriptor* WireField(const PoolSetting& setting) {
  return v1::PoolSettings::descriptor()->FindFieldByName(setting.name);
}

void ToWire(const PoolSetting& setting, std::int64_t value, v1::PoolSettings& message) {
  const google::protobuf::FieldDescriptor* field = WireField(setting);
  if (field == nullptr) return;
  const google::protobuf::Reflection& fields = *v1::PoolSettings::GetReflection();
  switch (setting.type) {
    case PoolSetting::Type::kSwitch:
      return fields.SetBool(&message, field, value != 0);
    case PoolSetting::Type::kCount:
      return fields.SetInt32(&message, field, static_cast<std::int32_t>(value));
    case PoolSetting::Type::kCapacity:
      return fields.SetInt64(&message, field, value);
    case PoolSetting::Type::kDuration:
      return fields.MutableMessage(&message, field)
          ->CopyFrom(ToWire(std::chrono::nanoseconds(value)));
    case PoolSetting::Type::kChoice:
      return fields.SetEnumValue(
          &message, field, EnumNumber(*field->enum_type(), setting.choices.at(value)).value());
  }
}

absl::StatusOr<std::int64_t> FromWire(const PoolSetting& setting, const v1::PoolSettings& message) {
  using enum PoolSetting::Type;
  const google::protobuf::FieldDescriptor* field = WireField(setting);
  const google::protobuf::Reflection& fields = *v1::PoolSettings::GetReflection();
  const std::string name = absl::StrCat("settings.", setting.name);
  if (setting.type == kSwitch) return fields.GetBool(message, field) ? 1 : 0;
  if (setting.type == kCount) return fields.GetInt32(message, field);
  if (setting.type == kCapacity) return fields.GetInt64(message, field);
  if (setting.type == kDuration) {
    const auto& span =
        static_cast<const google::protobuf::Duration&>(fields.GetMessage(message, field));
    ASSIGN_OR_RETURN(const Duration duration, FromWire(span, name.c_str()));
    return duration.count();
  }
  const int number = fields.GetEnumValue(message, field);
  const auto choice = std::ranges::find(setting.choices, Word(*field->enum_type(), number));
  if (choice != setting.choices.end()) return choice - setting.choices.begin();
  return Invalid(name, " is ", number, "; choose a named value, from 1 to ",
                 setting.choices.size());
}

absl::StatusOr<PoolChanges> FromWire(const v1::UpdatePoolRequest& message) {
  if (message.update_mask().paths().empty()) {
    return Invalid("update_mask is empty; name the settings to change");
  }
  PoolChanges changes;
  for (const std::string& path : message.update_mask().paths()) {
    const PoolSetting* named = nullptr;
    std::vector<std::string> names;
    for (const PoolSetting& setting : AllPoolSettings()) {
      if (!setting.is_updatable()) continue;
      if (names.emplace_back(setting.name) == absl::StripPrefix(path, "settings."))
        named = &setting;
    }
    if (named == nullptr) {
      return Invalid("update_mask names ", Quoted(path), "; what can change is ",
                     JoinWords(names, "and"));
    }
    ASSIGN_OR_RETURN(const std::int64_t value, FromWire(*named, message.settings()));
    changes.emplace_back(named, value);
  }
  return changes;
}

}  // namespace threadmill::service
