// What the queues' programs share. driver/protocol.h describes their talk with the harness.
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";

export const PAYLOAD = "x".repeat(64);

/** Counts the jobs that have run. One with a wrong payload ends the program. */
export class Tally {
  #left = 0;
  #resolve;

  /** Resolves once so many more have run. */
  expect(count) {
    this.#left = count;
    return new Promise((resolve) => (this.#resolve = resolve));
  }

  record(payload) {
    if (payload !== PAYLOAD || this.#left === 0) {
      console.error("a job had a wrong payload, or ran twice");
      process.exit(1);
    }
    if (--this.#left === 0) this.#resolve();
  }
}

/**
 * A round adds its jobs with `add(size)`, a `batch` at a time, while the workers run. It ends when
 * all have run, and `isRecorded()` says that the database has committed that.
 */
export async function serveRounds({ tally, batch, add, isRecorded }) {
  console.log("{}");
  for await (const line of createInterface({ input: process.stdin })) {
    const count = Number(line);
    const start = performance.now();
    const allRun = tally.expect(count);
    for (let sent = 0; sent < count; sent += batch) await add(Math.min(batch, count - sent));
    await allRun;
    while (!(await isRecorded())) await sleep(1);
    console.log(JSON.stringify({ seconds: (performance.now() - start) / 1000 }));
  }
  process.exit(0);
}
