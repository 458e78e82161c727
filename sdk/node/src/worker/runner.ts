// Calls the function for each task or batch that the server sends.

import { BatchPrinter } from "./current";
import { isError, PermanentError } from "./failures";
import { withoutFork } from "./fork";
import { currentPrinter } from "./printing";
import type { Request, ServerLine } from "./requests";
import { HeldTask } from "./task";

export type Handle = (work: HeldTask | HeldTask[]) => unknown;

/** What a function returned for a batch of `count` tasks, if that is one output for each. */
export function batchOutputs(list: unknown, count: number): unknown[] {
  if (Array.isArray(list) && list.length === count) return list as unknown[];
  throw new PermanentError(`a batch of ${count} needs an array of as many outputs`);
}

export const hasChunks = (value: unknown): value is AsyncIterable<unknown> =>
  typeof value === "object" &&
  value !== null &&
  (Symbol.asyncIterator in value || (Symbol.iterator in value && "next" in value));

/** Awaits a function's result for one task, and sends its chunks if it has any. */
async function outputOf(task: HeldTask, result: unknown): Promise<unknown> {
  const output = await result;
  if (isError(output)) throw output;
  if (!hasChunks(output)) return output;
  for await (const chunk of withoutFork(output)) {
    await task.write(chunk);
    task.signal.throwIfAborted();
  }
}

export class Runner {
  readonly #held = new Map<string, HeldTask>();

  constructor(
    private readonly handle: Handle,
    private readonly context: unknown,
    private readonly reply: (line: object) => void,
  ) {}

  take(line: ServerLine): void {
    if ("batch" in line) this.#runBatch(line.batch.map((request) => this.#hold(request)));
    else if ("cancel" in line) this.#held.get(line.cancel)?.cancel();
    else this.#runOne(this.#hold(line));
  }

  flushPrints(): void {
    for (const task of this.#held.values()) task.flushPrints();
  }

  #hold(request: Request): HeldTask {
    const task = new HeldTask(request, this.context, this.reply);
    this.#held.set(task.id, task);
    return task;
  }

  #runOne(task: HeldTask): void {
    currentPrinter.run(task, () => void this.#finish(task, this.#call(task)));
  }

  #runBatch(tasks: HeldTask[]): void {
    currentPrinter.run(new BatchPrinter(tasks, true), () => {
      const results = this.#call([...tasks]).then((list) => batchOutputs(list, tasks.length));
      for (const [index, task] of tasks.entries()) {
        const result = results.then((list) => list[index]);
        void this.#finish(task, result);
      }
    });
  }

  /** A throw becomes a rejection. */
  #call(work: HeldTask | HeldTask[]): Promise<unknown> {
    const { handle } = this;
    return new Promise((resolve) => resolve(handle(work)));
  }

  async #finish(task: HeldTask, result: Promise<unknown>): Promise<void> {
    await task.end(outputOf(task, result));
    this.#held.delete(task.id);
  }
}
