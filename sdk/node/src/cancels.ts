// Cancels the tasks that callers gave up. The server does that only for a task with no request id.

import { setTimeout } from "node:timers/promises";

/** How long one call may take, retries included. */
const CALL_MS = 10_000;
/** The server answers listings one by one, and refuses them when 1,024 are waiting. */
const MOST_LOOKUPS = 16;
/** A task that is not found may still be on its way in, so it is looked up again after this. */
const ADMISSION_MS = 500;

type Call = (method: string, request: object, signal: AbortSignal) => Promise<unknown>;

interface Lookup {
  requestId: string;
  isLast: boolean;
}

export class Cancels {
  /** A stack: were the oldest task cancelled first, the pool would start each next one. */
  readonly #waiting: Lookup[] = [];
  readonly #pending = new Set<Promise<unknown>>();
  #lookups = 0;

  constructor(private readonly call: Call) {}

  byId(id: string): void {
    this.#track(this.call("CancelTask", { id }, AbortSignal.timeout(CALL_MS)));
  }

  byRequestId(requestId: string): void {
    this.#enqueue({ requestId, isLast: false });
  }

  /** Resolves once no cancel is under way. */
  async settled(): Promise<void> {
    while (this.#pending.size > 0) await Promise.all(this.#pending);
  }

  #enqueue(lookup: Lookup): void {
    this.#waiting.push(lookup);
    if (this.#lookups < MOST_LOOKUPS) this.#track(this.#drain());
  }

  async #drain(): Promise<void> {
    ++this.#lookups;
    try {
      await Promise.resolve(); // A caller that gives up many tasks first adds them all.
      while (this.#waiting.length > 0) await this.#lookUp(this.#waiting.pop()!);
    } catch {
      this.#waiting.length = 0; // The server is away, and each other lookup would wait as long.
    } finally {
      --this.#lookups;
    }
  }

  async #lookUp({ requestId, isLast }: Lookup): Promise<void> {
    const signal = AbortSignal.timeout(CALL_MS);
    const reply = await this.call("ListTasks", { filter: { requestId } }, signal);
    const [task] = (reply as { tasks: { id: string }[] }).tasks;
    if (task) this.byId(task.id);
    else if (!isLast)
      this.#track(setTimeout(ADMISSION_MS).then(() => this.#enqueue({ requestId, isLast: true })));
  }

  /** A failure is dropped, since the caller has left. */
  #track(work: Promise<unknown>): void {
    const done = work.catch(() => undefined).finally(() => this.#pending.delete(done));
    this.#pending.add(done);
  }
}
