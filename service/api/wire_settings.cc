// Pool settings and enums on the wire. They are matched to the service's own by name.
#include <algorithm>
#include <bit>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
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

namespace {

// The field that holds a setting's section, or null if it is in none.
const google::protobuf::FieldDescriptor* SectionField(const PoolSetting& setting) {
  const std::string name = setting.name;
  if (!absl::StrContains(name, '.')) return nullptr;
  return v1::PoolSettings::descriptor()->FindFieldByName(name.substr(0, name.find('.')));
}

}  // namespace

const google::protobuf::FieldDescriptor* WireField(const PoolSetting& setting) {
  const google::protobuf::FieldDescriptor* section = SectionField(setting);
  if (section == nullptr) return v1::PoolSettings::descriptor()->FindFieldByName(setting.name);
  return section->message_type()->FindFieldByName(setting.name + section->name().size() + 1);
}

void ToWire(const PoolSetting& setting, std::int64_t value, v1::PoolSettings& settings) {
  const google::protobuf::FieldDescriptor* field = WireField(setting);
  if (field == nullptr || (setting.may_be_none && value == 0)) return;
  google::protobuf::Message* message = &settings;
  if (const auto* section = SectionField(setting)) {
    message = message->GetReflection()->MutableMessage(message, section);
  }
  const google::protobuf::Reflection& fields = *message->GetReflection();
  switch (setting.type) {
    case PoolSetting::Type::kSwitch:
      return fields.SetBool(message, field, value != 0);
    case PoolSetting::Type::kCount:
    case PoolSetting::Type::kCapacity:
      if (field->type() == field->TYPE_INT64) return fields.SetInt64(message, field, value);
      return fields.SetInt32(message, field, static_cast<std::int32_t>(value));
    case PoolSetting::Type::kRate:
      return fields.SetDouble(message, field, std::bit_cast<double>(value));
    case PoolSetting::Type::kDuration:
      return fields.MutableMessage(message, field)
          ->CopyFrom(ToWire(std::chrono::nanoseconds(value)));
    case PoolSetting::Type::kChoice:
      return fields.SetEnumValue(
          message, field, EnumNumber(*field->enum_type(), setting.choices.at(value)).value());
  }
}

absl::StatusOr<std::int64_t> FromWire(const PoolSetting& setting,
                                      const v1::PoolSettings& settings) {
  using enum PoolSetting::Type;
  const google::protobuf::FieldDescriptor* field = WireField(setting);
  const google::protobuf::FieldDescriptor* section = SectionField(setting);
  const google::protobuf::Message& message =
      section == nullptr ? settings
                         : v1::PoolSettings::GetReflection()->GetMessage(settings, section);
  const google::protobuf::Reflection& fields = *message.GetReflection();
  const std::string name = absl::StrCat("settings.", setting.name);
  if (setting.type == kSwitch) return fields.GetBool(message, field) ? 1 : 0;
  if (setting.type == kRate) return std::bit_cast<std::int64_t>(fields.GetDouble(message, field));
  if (setting.type == kCount || setting.type == kCapacity) {
    return field->type() == field->TYPE_INT64 ? fields.GetInt64(message, field)
                                              : fields.GetInt32(message, field);
  }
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
    const std::string wanted(absl::StripPrefix(path, "settings."));
    const std::size_t before = changes.size();
    std::vector<std::string> names;
    for (const PoolSetting& setting : AllPoolSettings()) {
      if (!setting.is_updatable()) continue;
      const std::string& name = names.emplace_back(setting.name);
      if (name != wanted && !name.starts_with(wanted + ".")) continue;
      ASSIGN_OR_RETURN(const std::int64_t value, FromWire(setting, message.settings()));
      changes.emplace_back(&setting, value);
    }
    if (changes.size() == before) {
      return Invalid("update_mask names ", Quoted(path), "; what can change is ",
                     JoinWords(names, "and"));
    }
  }
  return changes;
}

}  // namespace threadmill::service
