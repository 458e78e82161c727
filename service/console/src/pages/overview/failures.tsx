// The latest failures, by handler and reason.

import { address } from "../../logic/address";
import { count, plural } from "../../logic/format";
import { groups, type Some } from "../../logic/lists";
import { FAILED, stateQuery } from "../../logic/task_filter";
import { listTasks } from "../../server/api";
import type { Task } from "../../server/messages";
import { Table } from "../../widgets/layout";
import { Note, Time } from "../../widgets/text";

const MOST_FAILURES = 500;
const DAY_MS = 86_400_000;

export interface Failures {
  /** Those of the last day, the latest to end first. */
  tasks: Task[];
  /** False if more than these failed in that day. */
  isAll: boolean;
}

const endOf = (task: Task): number => Date.parse(task.endTime ?? "");

export async function readFailures(signal: AbortSignal): Promise<Failures> {
  const listing = { filter: { states: FAILED }, pageSize: MOST_FAILURES, newestFirst: true };
  const page = await listTasks(listing, signal);
  const tasks = page.tasks.filter((task) => endOf(task) > Date.now() - DAY_MS);
  const isAll = !page.nextPageToken || tasks.length < page.tasks.length;
  return { tasks: tasks.sort((a, b) => endOf(b) - endOf(a)), isAll };
}

const causeOf = ({ handler, state, failure }: Task): string =>
  [handler, state, failure?.reason].join();

function CauseLink({ tasks, isAll }: { tasks: Some<Task>; isAll: boolean }) {
  const { handler, state, failure } = tasks[0];
  const first = Math.min(...tasks.map(({ createTime }) => Date.parse(createTime)));
  const since = new Date(isAll ? first - 1 : first - DAY_MS).toISOString();
  const rerun = tasks.filter(({ wasRerun }) => wasRerun).length;
  return (
    <>
      <a
        href={address("tasks", {
          state: stateQuery(state),
          handler,
          reason: failure?.reason,
          since,
        })}
      >
        {isAll ? "" : "at least "}
        {plural(tasks.length, "task")}
      </a>
      {rerun > 0 && <small> ({count(rerun)} rerun)</small>}
    </>
  );
}

export function RecentFailures({ tasks, isAll }: Failures) {
  if (tasks.length === 0) return <Note>None of the tasks that are retained.</Note>;
  return (
    <>
      <Table
        label="Recent failures"
        rows={groups(tasks, causeOf).sort((a, b) => b.length - a.length)}
        keyOf={([latest]) => causeOf(latest)}
        columns={{
          Tasks: (same) => <CauseLink tasks={same} isAll={isAll} />,
          Handler: ([{ handler }]) => handler,
          Reason: ([{ failure }]) => <code>{failure?.reason}</code>,
          "Latest error": ([{ failure }]) => (
            <span className="prose clamped">{failure?.message}</span>
          ),
          Latest: ([{ endTime }]) => endTime && <Time of={endTime} />,
        }}
      />
      {!isAll && <Note>These are only the newest {MOST_FAILURES} tasks that failed.</Note>}
    </>
  );
}
