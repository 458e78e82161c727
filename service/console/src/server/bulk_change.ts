// Changing many tasks: first fixing which ones, and then changing those and no others.

import { ENDED_BADLY, UNFINISHED } from "../logic/task_filter";
import { call, listTasks, sleep } from "./api";
import type { Task, TaskFilter } from "./messages";

export const CHANGES = {
  Rerun: { method: "RerunTasks", done: "rerun", states: ENDED_BADLY },
  Wake: { method: "WakeTasks", done: "woken", states: ["TASK_STATE_SCHEDULED"] },
  Cancel: { method: "CancelTasks", done: "cancelled", states: UNFINISHED },
};
export type Verb = keyof typeof CHANGES;

/** The most ids that a filter may have. */
export const MOST_IDS = 10_000;
const RESOURCE_EXHAUSTED = 8;

export interface Plan {
  /** It matches no task that came later. Without `ids`, it is bound only by `createdBefore`. */
  filter: TaskFilter;
  count: number;
  /** These two count the listed tasks that a rerun leaves out. */
  alreadyRerun: number;
  children: number;
  refused: number;
  refusal: string;
}

export interface Tally {
  done: number;
  refused: number;
  refusal: string;
  /** Whether it will ask again for those that were refused. */
  isWaiting: boolean;
}

interface Reply {
  taskCount: string;
  refusedTaskCount?: string;
  refusal?: { code: number; message: string };
}

/** The newest matches, and whether they are all. */
async function listMatches(filter: TaskFilter, signal: AbortSignal): Promise<[Task[], boolean]> {
  const tasks: Task[] = [];
  let pageToken = "";
  do {
    const pageSize = Math.min(1000, MOST_IDS - tasks.length);
    const page = await listTasks({ filter, pageSize, pageToken, newestFirst: true }, signal);
    tasks.push(...page.tasks);
    pageToken = page.nextPageToken;
  } while (pageToken && tasks.length < MOST_IDS);
  return [tasks, !pageToken];
}

function justAfter(tasks: Task[]): string {
  return new Date(Math.max(...tasks.map((task) => Date.parse(task.createTime))) + 1).toISOString();
}

export async function planChange(
  verb: Verb,
  given: TaskFilter,
  signal: AbortSignal,
): Promise<Plan> {
  const { method, states: possible } = CHANGES[verb];
  const states = possible.filter((state) => given.states?.includes(state) ?? true);
  const [tasks, isAll] = states.length
    ? await listMatches({ ...given, states }, signal)
    : [[], true];
  // The server's rule, which it does not apply to ids: a parent's rerun runs its children again.
  const skipsChildren = verb === "Rerun" && !given.ids && !given.parentId;
  const fresh = tasks.filter((task) => !task.wasRerun);
  const ids = fresh.filter((task) => !(skipsChildren && task.parentId)).map((task) => task.id);
  const filter = isAll
    ? { ...given, states, ids }
    : { ...given, states, createdBefore: justAfter(tasks) };
  // A filter with an empty `ids` would match every task.
  const reply: Reply =
    isAll && ids.length === 0
      ? { taskCount: "0" }
      : await call(method, { filter, validateOnly: true }, signal);
  return {
    filter,
    count: Number(reply.taskCount),
    alreadyRerun: tasks.length - fresh.length,
    children: fresh.length - ids.length,
    refused: Number(reply.refusedTaskCount ?? 0),
    refusal: reply.refusal?.message ?? "",
  };
}

/**
 * Asks again while a pool is too full for the reruns, until `stop`. A repeat is safe, since the
 * server reruns a task once at most.
 */
export async function carryOut(
  verb: Verb,
  { filter }: Plan,
  onProgress: (tally: Tally) => void,
  stop: AbortSignal,
): Promise<Tally> {
  for (let done = 0, pause = 100; ;) {
    const reply = await call<Reply>(CHANGES[verb].method, { filter });
    done += Number(reply.taskCount);
    const tally = {
      done,
      refused: Number(reply.refusedTaskCount ?? 0),
      refusal: reply.refusal?.message ?? "",
      isWaiting: reply.refusal?.code === RESOURCE_EXHAUSTED,
    };
    onProgress(tally);
    if (!tally.isWaiting) return tally;
    pause = reply.taskCount === "0" ? Math.min(2 * pause, 2000) : 100;
    await sleep(pause);
    if (stop.aborted) return tally;
  }
}
