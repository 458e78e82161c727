// The tasks that the server makes by itself: schedules and follow-ups.
#include <re2/re2.h>

#include "absl/time/clock.h"
#include "service/base/text.h"
#include "service/config/params.h"
#include "service/config/sections.h"

namespace threadmill::service {
namespace {

void CheckCanRun(const Node& node, const Request& request, const Config& config) {
  const auto handler = config.handlers.find(request.handler);
  if (handler == config.handlers.end()) {
    node.Fail("names handler ", Quoted(request.handler), ", but the handlers are ",
              JoinKeys(config.handlers));
  }
  const absl::Status fits = Params(handler->second.params).Resolve(request.params).status();
  if (!fits.ok()) node.Fail("cannot run ", request.handler, ": ", fits.message());
}

absl::TimeZone ReadZone(const Node& node) {
  static const RE2 kName(R"([A-Z][\w+-]*(/[\w+-]+)*|utc)");
  absl::TimeZone zone;
  if (!RE2::FullMatch(node.AsText(), kName) ||
      (!node.Is("utc") && !absl::LoadTimeZone(node.text, &zone))) {
    node.Fail("is ", Quoted(node.text),
              ", which is not in the system's tzdata; write a name such as Europe/Berlin, in that "
              "letter case");
  }
  return zone;
}

Timetable ReadTimetable(const Node& node, const Section& schedule) {
  const Node* const cron = schedule["cron"];
  const Node* const every = schedule["every"];
  const Node* const zone = schedule["time_zone"];
  if ((cron == nullptr) == (every == nullptr)) node.Fail("needs exactly one of cron and every");
  if (every != nullptr) {
    if (zone != nullptr) zone->Fail("cannot go with every; remove it, or use cron");
    const std::chrono::nanoseconds period = every->AsDuration();
    if (period < std::chrono::seconds(1) || period.count() % 1'000'000 != 0)
      every->Fail("must be at least 1s, in whole milliseconds");
    return {.every = absl::FromChrono(period), .text = "every " + FormatDuration(period)};
  }
  Timetable times = {.cron = cron->Check(Cron::Parse(cron->AsText())),
                     .zone = zone != nullptr ? ReadZone(*zone) : absl::UTCTimeZone()};
  times.text = cron->text + " " + times.zone.name();
  if (times.Next(absl::Now()) == absl::InfiniteFuture())
    cron->Fail("is ", Quoted(cron->text), ", a time that never comes");
  return times;
}

// An app's author expects one task for each tick, and does not know where the app is deployed.
void CheckTicksOnce(const Node& node, const ScheduleConfig& schedule, const Config& config) {
  const std::string& pool = config.handlers.at(schedule.request.handler).pool;
  if (!config.pools.at(pool).defaulted.contains("durable")) return;
  node.Fail("is in the local pool ", pool, ", so every replica would run it; set pools.", pool,
            ".durable to true for one task a tick, or to false for one on each replica");
}

}  // namespace

FollowUpConfig ReadFollowUp(const Node& node) {
  FollowUpConfig follow_up;
  std::vector<std::string> names;
  for (const auto& [state, name] : kOutcomes) {
    follow_up.states.insert(state);
    names.emplace_back(name);
  }
  if (node.kind != Node::Kind::kMap) return {node.AsText(), follow_up.states};
  const Section section(node, {"handler", "states"});
  if (section["handler"] == nullptr) node.Fail("needs a handler");
  follow_up.handler = section["handler"]->AsText();
  if (const Node* states = section["states"]) {
    follow_up.states.clear();
    for (const Node& state : states->AsList())
      follow_up.states.insert(kOutcomes[state.AsEnum<std::size_t>(names)].first);
    if (follow_up.states.empty()) states->Fail("is empty; list some, or leave it out for all");
  }
  return follow_up;
}

void CheckFollowUps(const Node& handlers, const Config& config) {
  for (const Node& node : handlers.AsMap()) {
    const FollowUpConfig& on_end = config.handlers.at(node.key).on_end;
    if (!on_end.states.empty()) CheckCanRun(node, {.handler = on_end.handler}, config);
  }
  for (const Node& node : handlers.AsMap()) {
    std::string chain = node.key;
    std::string next = node.key;
    for (std::size_t steps = 0; steps < config.handlers.size(); ++steps) {
      next = config.handlers.at(next).on_end.handler;
      if (next.empty()) break;
      chain += " -> " + next;
      if (next == node.key)
        node.Fail("has an on_end that leads back to it, and would never stop: ", chain);
    }
  }
}

ScheduleConfig ReadSchedule(const Node& node, const Config& config) {
  const Section section(
      node, {"cron", "every", "time_zone", "handler", "params", "payload", "overlap", "client"});
  ScheduleConfig schedule = {ReadTimetable(node, section), {.handler = kDefaultName}};
  if (const Node* value = section["handler"]) schedule.request.handler = value->AsText();
  if (const Node* value = section["payload"]) schedule.request.payload = value->AsText();
  if (const Node* value = section["overlap"])
    schedule.allows_overlap = value->AsEnum<bool>({"skip", "allow"});
  if (const Node* value = section["params"]) {
    for (const Node& param : value->AsMap()) schedule.request.params[param.key] = param.AsText();
  }
  if (const Node* value = section["client"]) {
    if (!config.auth.clients.contains(value->AsText()))
      value->Fail("is ", Quoted(value->text), ", which is not among auth.clients");
    schedule.request.SetClient(value->text);
  }
  CheckCanRun(node, schedule.request, config);
  if (IsFromCode(node) && config.postgres) CheckTicksOnce(node, schedule, config);
  return schedule;
}

}  // namespace threadmill::service
