// Runs an app's tasks in a test's own process, with no server.

import { type InlineRun, inlineRuns } from "./app/inline";
import type { Task } from "./types";

/**
 * Until `test` has settled, `run`, `start` and `map` call the function at once, anywhere in the
 * process. `test` gets a list to which each task is added as it ends.
 *
 * Inputs and results pass through JSON, and attempts are repeated up to `maxAttempts`, as on a
 * server. There are no delays, time-outs, schedules or follow-ups, and a batch has one item.
 */
export async function inline<T>(test: (tasks: Task[]) => T): Promise<Awaited<T>> {
  const run: InlineRun = { tasks: [], clients: new Map() };
  inlineRuns.push(run);
  try {
    return await test(run.tasks);
  } finally {
    inlineRuns.splice(inlineRuns.indexOf(run), 1);
  }
}
