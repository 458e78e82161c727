// The task on whose behalf the current code runs.

import { currentPrinter, type Printer } from "./printing";
import { HeldTask, type Task } from "./task";

/** What a batch prints goes to the log of each of its tasks. */
export class BatchPrinter implements Printer {
  /** If the worker holds only these tasks, the server adds its real streams to their logs. */
  constructor(
    readonly tasks: HeldTask[],
    private readonly isAllHeld = false,
  ) {}

  print(bytes: Uint8Array, toStream: () => void): void {
    if (!this.isAllHeld) for (const task of this.tasks) task.print(bytes);
    else if (this.tasks.some((task) => !task.hasEnded)) toStream();
  }
}

/** In a plain call it gives a task with an empty `id`, so that the same code works there. */
export function currentTask<Context = unknown>(): Task<Context> {
  const printer = currentPrinter.getStore();
  if (printer instanceof BatchPrinter)
    throw new Error("a batch has several tasks; use currentBatch()");
  const task = printer ?? new HeldTask({ id: "", payload: "", params: {} }, undefined, () => {});
  return task as unknown as Task<Context>;
}

/** In a function with `batch`: the task of each item. In a plain call there is none. */
export function currentBatch<Context = unknown>(): Task<Context>[] {
  const printer = currentPrinter.getStore();
  const tasks = printer instanceof BatchPrinter ? [...printer.tasks] : printer ? [printer] : [];
  return tasks as unknown as Task<Context>[];
}

/** A task that waits holds its slot, so tasks that all waited for others would never end. */
export function checkMayWait(name: string): void {
  if (!currentPrinter.getStore()) return;
  throw new Error(
    `a task cannot wait for ${name} with no time limit, since every worker might then be waiting; ` +
      "return a fork(), call the function directly, or use start() and result({ deadline })",
  );
}
