// The table of pool settings, and the names that tie our types to the wire.
#include <bit>

#include "service/api/wire.h"
#include "service/cli/requests.h"
#include "tests/service/service_fixture.h"

namespace threadmill::service {
namespace {

// A value other than the default, as text and as the table's number.
std::pair<std::string, std::int64_t> ExampleOf(const PoolSetting& setting) {
  using enum PoolSetting::Type;
  if (setting.type == kSwitch) return {"true", 1};
  if (setting.type == kDuration) return {"7s", Duration(seconds(7)).count()};
  if (setting.type == kChoice) return {setting.choices.back(), setting.choices.size() - 1};
  if (setting.type == kRate) return {"30/m", std::bit_cast<std::int64_t>(0.5)};
  return {"777", 777};
}

TEST(PoolSettingsTest, EveryFieldOnTheWireHasARowAndEveryValueAChoice) {
  std::vector<const google::protobuf::FieldDescriptor*> fields;
  for (const auto* message : {v1::PoolSettings::descriptor(), v1::KeyLimits::descriptor()}) {
    for (int i = 0; i < message->field_count(); ++i) fields.push_back(message->field(i));
  }
  for (const auto* field : fields) {
    if (field->message_type() == v1::KeyLimits::descriptor()) continue;
    ASSERT_EQ(std::ranges::count(AllPoolSettings(), field, WireField), 1) << field->name();
    if (field->enum_type() == nullptr) continue;
    const std::vector<std::string>& choices = Setting(std::string(field->name()))->choices;
    EXPECT_EQ(choices.size(), field->enum_type()->value_count() - 1);
    for (const std::string& choice : choices) EXPECT_TRUE(EnumNumber(*field->enum_type(), choice));
  }
}

TEST(PoolSettingsTest, ChoicesAreInTheOrderOfTheLibrarysEnums) {
  const auto read = [](const std::string& entry) {
    return Must(ParseConfig("pools: {default: {" + entry + "}}")).pools.at("default");
  };
  EXPECT_EQ(read("queue_order: lifo").order, TaskOrder::kLifo);
  EXPECT_EQ(read("queue_order: priority").order, TaskOrder::kPriority);
  EXPECT_EQ(read("growth: threads_first").growth, Growth::kThreadsFirst);
  EXPECT_EQ(read("rejection: caller_runs").rejection, RejectionPolicy::kCallerRuns);
  EXPECT_EQ(read("rejection: discard").rejection, RejectionPolicy::kDiscard);
  EXPECT_EQ(read("rejection: discard_oldest").rejection, RejectionPolicy::kDiscardOldest);
  EXPECT_EQ(read("rejection: block").rejection, RejectionPolicy::kBlock);
}

TEST(PoolSettingsTest, EverySettingOfTheFileIsRead) {
  for (const PoolSetting& setting : AllPoolSettings()) {
    const auto [text, value] = ExampleOf(setting);
    const std::string name = setting.name;
    std::string entry = absl::StrCat(name, ": ", text);
    if (name == "burst") entry += ", rate: 1/s";
    if (name == "prefetch") entry += ", durable: true";
    if (name.starts_with("per_key."))
      entry = "queue_order: fair, per_key: {" + entry.substr(8) + "}";
    const absl::StatusOr<Config> config =
        ParseConfig("{postgres: {url: host=h}, pools: {p: {" + entry + "}}}");
    ASSERT_EQ(config.ok(), setting.is_in_file()) << config.status();
    if (!config.ok()) continue;
    EXPECT_EQ(setting.field.get(config->pools.at("p")), value) << setting.name;
  }
}

class LiveSettingsTest : public ServiceTest {
 protected:
  // The contract suite changes these on a durable pool.
  static bool NeedsDatabase(const PoolSetting& setting) { return &setting == Setting("prefetch"); }

  void StartFor(const PoolSetting& setting) {
    const bool needs_fair = std::string_view(setting.name).starts_with("per_key.");
    Start(absl::StrCat("pools: {default: {core_size: 1, max_size: 9999, queue_order: ",
                       needs_fair ? "fair" : "fifo", "}}"));
  }
};

TEST_F(LiveSettingsTest, EveryUpdatableSettingGoesFromItsFlagToThePoolAndBackInStats) {
  for (const PoolSetting& setting : AllPoolSettings()) {
    if (!setting.is_updatable() || NeedsDatabase(setting)) continue;
    StartFor(setting);
    const auto [text, value] = ExampleOf(setting);
    const PoolChanges changes =
        Must(FromWire(Must(ReadUpdate({.settings = {{setting.name, text}}}))));
    v1::PoolStats stats;
    ToWire(*Must(api().pools.Update("", changes)), api().budget, stats);
    EXPECT_EQ(Must(FromWire(setting, stats.settings())), value) << setting.name;
  }
}

TEST_F(LiveSettingsTest, AReloadChangesEachSettingOrSaysThatItNeedsARestart) {
  for (const PoolSetting& setting : AllPoolSettings()) {
    if (!setting.is_in_file() || NeedsDatabase(setting)) continue;
    StartFor(setting);
    const std::int64_t value = ExampleOf(setting).second;
    Config config = api().pools.snapshot()->config;
    setting.field.set(config.pools["default"], value);
    const absl::Status applied = api().pools.Apply(config);
    const bool needs_restart = setting.changed_by == PoolSetting::ChangedBy::kRestart;
    EXPECT_EQ(MessageOf(applied).ends_with("needs a restart"), needs_restart) << applied;
    EXPECT_NE(setting.field.get(api().pools.All().front()->Settings()) == value, needs_restart);
  }
}

TEST(WireNamesTest, EveryStateHasItsNamesakeOnTheWire) {
  ASSERT_EQ(kTaskStates.size(), v1::TaskState_descriptor()->value_count() - 1);
  for (const auto& [state, name] : kTaskStates) {
    const int number = EnumNumber(*v1::TaskState_descriptor(), name).value();
    EXPECT_EQ(FromWire(static_cast<v1::TaskState>(number)), state);
  }
  using enum RunState;
  for (const RunState state : {kRunning, kShutdown, kStop, kTidying, kTerminated}) {
    EXPECT_TRUE(EnumNumber(*v1::RunState_descriptor(), RunStateName(state)));
  }
}

TEST(WireNamesTest, AReasonSurvivesItsNameEvenIfALaterVersionStoredIt) {
  EXPECT_EQ(Failure::FromStored("LEASE_LOST", "", 0).reason, FailureReason::kLeaseLost);
  EXPECT_EQ(Failure::FromStored("NEWER", "", 0).ReasonName(), "NEWER");
  EXPECT_EQ(ReasonNamed(NameOf(Reason::kNotAdmin)), Reason::kNotAdmin);
  EXPECT_EQ(ReasonNamed("NEWER"), std::nullopt);
}

}  // namespace
}  // namespace threadmill::service
