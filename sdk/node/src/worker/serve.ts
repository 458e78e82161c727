// Reads requests, and calls the function for each.

import { AsyncLocalStorage } from "node:async_hooks";
import { createReadStream, openSync, writeFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { HeldTask, PermanentError, type Request } from "./task";

export interface ServeOptions {
  /** It is called first, and each task has its result as `context`. */
  setup?: () => unknown;
}

const currentTask = new AsyncLocalStorage<HeldTask>();

/** What a task prints goes to its log alone, though others run beside it. */
function redirect(stream: NodeJS.WriteStream): void {
  const write = stream.write.bind(stream) as (...all: unknown[]) => boolean;
  stream.write = (text: string | Uint8Array, ...rest: unknown[]): boolean => {
    const task = currentTask.getStore();
    if (!task || task.hasEnded) return write(text, ...rest);
    task.print(Buffer.from(text).toString());
    const done = rest.at(-1);
    if (typeof done === "function") process.nextTick(done);
    return true;
  };
}

const asError = (thrown: unknown): Error =>
  thrown instanceof Error ? thrown : new Error(String(thrown));

const hasChunks = (value: unknown): value is AsyncIterable<unknown> =>
  typeof value === "object" &&
  value !== null &&
  (Symbol.asyncIterator in value || (Symbol.iterator in value && "next" in value));

/** `handle` takes a task, or with `batch` an array of them. It resolves when the server is done. */
export async function serve(
  handle: (work: never) => unknown,
  { setup }: ServeOptions = {},
): Promise<void> {
  const { THREADMILL_REQUESTS: requests, THREADMILL_REPLIES: replies } = process.env;
  if (!requests || !replies)
    throw new Error("the server starts a worker: threadmill serve --worker -- PROGRAM");
  const call = handle as (work: HeldTask | HeldTask[]) => unknown;
  [process.stdout, process.stderr].forEach(redirect);
  const context = await setup?.();
  const descriptor = openSync(replies, "w");
  const send = (line: object): void => writeFileSync(descriptor, `${JSON.stringify(line)}\n`);
  const held = new Map<string, HeldTask>();

  function hold(request: Request): HeldTask {
    const task = new HeldTask(request, context, send);
    held.set(task.id, task);
    return task;
  }

  function end(task: HeldTask, outcome: unknown): void {
    held.delete(task.id);
    task.end(outcome);
  }

  async function runOne(task: HeldTask): Promise<unknown> {
    const output = await call(task);
    if (!hasChunks(output)) return output;
    for await (const chunk of output) {
      task.write(chunk);
      task.signal.throwIfAborted();
    }
  }

  async function runBatch(tasks: HeldTask[]): Promise<unknown[]> {
    const outputs = await call([...tasks]);
    if (Array.isArray(outputs) && outputs.length === tasks.length) return outputs as unknown[];
    throw new PermanentError(`a batch of ${tasks.length} needs an array of as many outputs`);
  }

  const lines = createInterface(createReadStream("", { fd: openSync(requests, "r") }));
  send({ ready: true, cancel: true });
  for await (const text of lines) {
    const line = JSON.parse(text) as Request & { batch?: Request[]; cancel?: string };
    if (line.batch) {
      const tasks = line.batch.map(hold);
      void runBatch(tasks)
        .catch((error: unknown) => tasks.map(() => asError(error)))
        .then((outputs) => tasks.forEach((task, i) => end(task, outputs[i])));
    } else if (line.cancel) {
      held.get(line.cancel)?.controller.abort();
    } else {
      const task = hold(line);
      void currentTask
        .run(task, runOne, task)
        .catch(asError)
        .then((outcome) => end(task, outcome));
    }
  }
}
