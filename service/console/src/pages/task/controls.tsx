// What can be done to one task.

import { useSession } from "../../hooks/session";
import { navigate } from "../../hooks/use_address";
import { taskAddress } from "../../logic/address";
import { ENDED_BADLY } from "../../logic/task_filter";
import { call, request, taskPath } from "../../server/api";
import type { Task } from "../../server/messages";
import { ActionButton } from "../../widgets/controls";
import { Dialog, DialogButton } from "../../widgets/dialog";
import { Actions } from "../../widgets/layout";

async function cancel(id: string): Promise<string> {
  await request(taskPath(id), { method: "DELETE" });
  return "The task has ended.";
}

async function wake(id: string): Promise<string> {
  const { taskCount } = await call<{ taskCount: string }>("WakeTasks", { filter: { ids: [id] } });
  return taskCount === "0" ? "The task was no longer waiting." : "The task is due now.";
}

async function rerun(id: string): Promise<string> {
  const { ids, refusal } = await call<{ ids: string[]; refusal?: { message: string } }>(
    "RerunTasks",
    { filter: { ids: [id] } },
  );
  if (!ids[0])
    throw new Error(
      refusal?.message ?? "The task has been rerun already, or is no longer retained.",
    );
  if (location.hash === taskAddress(id)) navigate(taskAddress(ids[0]));
  return "The task is submitted again.";
}

export function TaskControls({ task: { id, state, endTime, wasRerun } }: { task: Task }) {
  const { isAdmin, maySubmit } = useSession();
  return (
    <Actions>
      {isAdmin && state === "TASK_STATE_SCHEDULED" && (
        <ActionButton act={() => wake(id)}>Wake</ActionButton>
      )}
      {maySubmit && !endTime && (
        <DialogButton label="Cancel">
          <Dialog title="Cancel this task?" action="Cancel the task" isFinal act={() => cancel(id)}>
            <p>If it is running, it is stopped, and so are its children. This cannot be undone.</p>
          </Dialog>
        </DialogButton>
      )}
      {isAdmin && ENDED_BADLY.includes(state) && !wasRerun && (
        <DialogButton label="Rerun">
          <Dialog title="Rerun this task?" action="Rerun the task" act={() => rerun(id)}>
            <p>Its request is submitted again, as a new task.</p>
          </Dialog>
        </DialogButton>
      )}
    </Actions>
  );
}
