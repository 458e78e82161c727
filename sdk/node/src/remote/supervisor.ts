// The process that runs remote workers. It never loads the user's code, so that heartbeats go on
// whatever a task does.

import { setTimeout } from "node:timers/promises";
import { say } from "./log";
import type { Options } from "./options";
import { RemoteWorker } from "./worker";

/** How long the exit waits for a slow reader of standard error. */
const LAST_LOG_MS = 1000;

/** Resolves with the exit code, after a signal or once a worker has failed for good. */
export async function supervise(options: Options): Promise<number> {
  process.stderr.on("error", () => undefined); // Work goes on if the log's reader has gone.
  let signals = 0;
  const onSignal = (name: string): void => {
    if (++signals === 1) say(`${name}: finishing the running tasks; signal again to kill them`);
    for (const worker of workers) {
      if (signals === 1) worker.drain();
      else worker.kill();
    }
  };
  process.on("SIGTERM", onSignal).on("SIGINT", onSignal);
  const workers = Array.from({ length: options.processes }, (_, i) => new RemoteWorker(options, i));

  const ends = workers.map((worker) => worker.ended);
  await Promise.race(ends);
  for (const worker of workers) worker.drain();
  const isClean = (await Promise.all(ends)).every(Boolean) && signals < 2;
  const flushed = new Promise((resolve) => process.stderr.write("", resolve));
  await Promise.race([flushed, setTimeout(LAST_LOG_MS)]);
  return isClean ? 0 : 1;
}
