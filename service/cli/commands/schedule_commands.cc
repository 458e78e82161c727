// `schedule list` and `schedule run`.
#include "service/cli/client.h"
#include "service/cli/commands/commands.h"
#include "service/cli/commands/requests.h"
#include "service/cli/render/console.h"
#include "service/cli/render/describe.h"

namespace threadmill::service {

Exit RunScheduleList(const ClientFlags& common) {
  ASSIGN_OR_RETURN(const Client client, Client::Create(common));
  ASSIGN_OR_RETURN(const auto response, client.Call(&Stub::ListSchedules, {}));
  std::string lines;
  for (const v1::Schedule& schedule : response.schedules()) lines += JsonLine(schedule);
  RETURN_IF_ERROR(Print(common.json ? lines : ScheduleTable(response)));
  return kExitSuccess;
}

Exit RunScheduleNow(const ClientFlags& common, const std::string& name) {
  v1::RunScheduleRequest request;
  ASSIGN_OR_RETURN(*request.mutable_name(), ReadText("the schedule", name));
  ASSIGN_OR_RETURN(const Client client, Client::Create(common));
  ASSIGN_OR_RETURN(const auto response, client.Call(&Stub::RunSchedule, request, kForever));
  RETURN_IF_ERROR(Print(common.json ? JsonLine(response.task()) : response.task().id() + "\n"));
  return kExitSuccess;
}

}  // namespace threadmill::service
