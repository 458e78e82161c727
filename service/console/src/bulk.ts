// Changing all the tasks that a filter matches, after a count of them.

import { call, explain } from "./api";
import { ask } from "./dialog";
import { count, plural } from "./format";
import { button, problem } from "./widgets";

interface Change {
  method: string;
  verb: string;
  done: string;
  which: string;
  isFinal?: boolean;
}
interface Reply {
  taskCount: string;
  refusedTaskCount?: string;
  refusal?: { message: string };
}

const RERUN: Change = {
  method: "RerunTasks",
  verb: "Rerun",
  done: "rerun",
  which: "ended without success, and have not been rerun",
};

const CHANGES: Change[] = [
  RERUN,
  { method: "WakeTasks", verb: "Wake", done: "woken", which: "wait for a retry or a delay" },
  {
    method: "CancelTasks",
    verb: "Cancel",
    done: "cancelled",
    which: "have not ended",
    isFinal: true,
  },
];

async function propose(
  { method, verb, done, which, isFinal }: Change,
  filter: object,
  then: () => void,
): Promise<void> {
  const title = `${verb} tasks`;
  const warning = isFinal ? " This cannot be undone." : "";
  try {
    const { taskCount } = await call<Reply>(method, { filter, validateOnly: true });
    ask({
      title,
      content: `Matching tasks that ${which}: ${plural(taskCount, "task")}.${warning}`,
      action: taskCount === "0" ? undefined : `${verb} ${plural(taskCount, "task")}`,
      isFinal,
      act: async () => {
        const reply = await call<Reply>(method, { filter });
        then();
        const outcome = `${plural(reply.taskCount, "task")} ${done}.`;
        if (!reply.refusal) return outcome;
        throw new Error(
          `${outcome} ${count(reply.refusedTaskCount ?? 0)} could not be: ${reply.refusal.message}`,
        );
      },
    });
  } catch (error) {
    ask({ title, content: problem(explain(error)) });
  }
}

export const rerun = (id: string): Promise<void> => propose(RERUN, { ids: [id] }, () => undefined);

export const bulkButtons = (filter: object, then: () => void): HTMLElement[] =>
  CHANGES.map((change) => button(`${change.verb} matching…`, () => propose(change, filter, then)));
