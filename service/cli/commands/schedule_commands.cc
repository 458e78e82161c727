// `schedule list` and `schedule run`.
#include "service/cli/client.h"
#include "service/cli/commands/commands.h"
#include "service/cli/commands/requests.h"
#include "service/cli/render/console.h"
#include "service/cli/render/describe.h"

namespace threadmill::service {

Exit RunScheduleList(const Client& client) {
  ASSIGN_OR_RETURN(const auto response, client.Call(&Stub::ListSchedules, {}));
  return Conclude(client.wants_json() ? JsonLines(response.schedules()) : ScheduleTable(response));
}

Exit RunScheduleNow(const Client& client, const std::string& name) {
  v1::RunScheduleRequest request;
  ASSIGN_OR_RETURN(*request.mutable_name(), ReadText("the schedule", name));
  ASSIGN_OR_RETURN(const auto response, client.Call(&Stub::RunSchedule, request, kForever));
  return Conclude(client.wants_json() ? JsonLine(response.task()) : response.task().id() + "\n");
}

}  // namespace threadmill::service
