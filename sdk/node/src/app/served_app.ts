// An app as its worker sees it.

import { setImmediate, setTimeout } from "node:timers/promises";
import { currentPrinter } from "../worker/printing";
import type { Handle } from "../worker/runner";
import type { HeldTask } from "../worker/task";
import type { Definition } from "./definition";

/** The key of an `App`'s `ServedApp`. So the worker's command line need not load the client. */
export const SERVED = Symbol("served");

export const appOf = (value: unknown): ServedApp | undefined =>
  (value as { [SERVED]?: ServedApp } | undefined)?.[SERVED];

/** Makes batches of the tasks that a concurrent worker is sent one by one. It runs one at a time. */
class Gatherer {
  readonly #waiting: { task: HeldTask; settle: (output: unknown) => void }[] = [];
  #running: HeldTask[] = [];
  #isRunning = false;
  #onFull = (): void => {};

  constructor(private readonly definition: Definition) {}

  add(task: HeldTask): Promise<unknown> {
    return new Promise((settle) => {
      task.signal.addEventListener("abort", () => this.#giveUp(task, settle));
      if (this.#waiting.push({ task, settle }) >= this.definition.settings.batch!) this.#onFull();
      if (!this.#isRunning) void this.#run();
    });
  }

  /**
   * A cancelled task ends at once, or it could outlast `kill_grace` and have the worker killed. The
   * last task of a running batch does wait for it, so that a batch that hangs is killed.
   */
  #giveUp(task: HeldTask, settle: (output: unknown) => void): void {
    const index = this.#waiting.findIndex((each) => each.task === task);
    if (index >= 0) this.#waiting.splice(index, 1);
    if (index >= 0 || this.#running.some((each) => !each.cancelled))
      settle(new Error("the task was cancelled"));
  }

  async #run(): Promise<void> {
    this.#isRunning = true;
    while (this.#waiting.length > 0) {
      await this.#gather();
      const batch = this.#waiting.splice(0, this.definition.settings.batch);
      this.#running = batch.map(({ task }) => task);
      const outputs = await this.definition.serveBatch(this.#running);
      for (const [index, { settle }] of batch.entries()) {
        Promise.resolve(outputs[index]).catch(() => {}); // Nothing awaits that of a cancelled task.
        settle(outputs[index]);
      }
    }
    this.#isRunning = false;
  }

  async #gather(): Promise<void> {
    const { batch: size = 1, batchWait } = this.definition.settings;
    if (batchWait && this.#waiting.length < size) {
      const full = new Promise<void>((resolve) => (this.#onFull = resolve));
      await Promise.race([full, setTimeout(batchWait, undefined, { ref: false })]);
    }
    // The worker takes one line in each turn of the event loop, and more may have come.
    for (let seen = 0; seen < this.#waiting.length && this.#waiting.length < size;) {
      seen = this.#waiting.length;
      await setImmediate();
      await setImmediate();
    }
  }
}

export class ServedApp {
  readonly definitions = new Map<string, Definition>();
  setup?: () => unknown;

  constructor(readonly concurrency: number) {}

  declaration(): object {
    const all = [...this.definitions.values()];
    return {
      handlers: all.map((each) => each.declaration()),
      schedules: all.flatMap((each) => each.schedule() ?? []),
      concurrency: this.concurrency,
    };
  }

  /** `concurrency` is the one in force. During a rollout, any function may get a task or a batch. */
  handler(concurrency: number): Handle {
    const gatherers = new Map<Definition, Gatherer>();
    const serveOne = async (task: HeldTask): Promise<unknown> => {
      const definition = this.definitions.get(task.handler)!;
      if (!definition.settings.batch) return definition.serve(task);
      if (concurrency === 1) return (await definition.serveBatch([task]))[0];
      if (!gatherers.has(definition)) gatherers.set(definition, new Gatherer(definition));
      return gatherers.get(definition)!.add(task);
    };
    return (work) => {
      if (!Array.isArray(work)) return serveOne(work);
      const definition = this.definitions.get(work[0]!.handler)!;
      if (definition.settings.batch) return definition.serveBatch(work);
      return work.map((task) => currentPrinter.run(task, serveOne, task));
    };
  }
}
