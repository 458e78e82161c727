// Runs an app's tasks in a test's own process, with no server.

import { type InlineRun, inlineRuns } from "./app/inline";
import type { Task } from "./types";
import type { Handle } from "./worker/runner";
import type { Task as WorkerTask } from "./worker/task";

/**
 * Until `test` has settled, `run`, `start` and `map` call the function at once, anywhere in the
 * process. `test` gets a list to which each task is added as it ends.
 *
 * Inputs and results pass through JSON, and attempts are repeated up to `maxAttempts`, as on a
 * server. There are no delays, time-outs, schedules or follow-ups, and a batch has one item.
 *
 * A fork's children run one after another. `handlers` has a stand-in for each handler that a fork
 * names and no app has, such as a command. It takes a task, as the function of a worker does.
 */
export async function inline<T>(
  test: (tasks: Task[]) => T,
  { handlers = {} }: { handlers?: Record<string, (task: WorkerTask) => unknown> } = {},
): Promise<Awaited<T>> {
  const standIns = new Map(Object.entries(handlers as Record<string, Handle>));
  const run: InlineRun = { tasks: [], clients: new Map(), standIns };
  inlineRuns.push(run);
  try {
    return await test(run.tasks);
  } finally {
    inlineRuns.splice(inlineRuns.indexOf(run), 1);
  }
}
