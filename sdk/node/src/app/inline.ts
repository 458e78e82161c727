// The client that `inline` puts in place of the real one.

import type { Client } from "../client";
import { Refused, TaskFailed } from "../errors";
import type { Payload, Task, TaskOptions } from "../types";
import type { Handle } from "../worker/runner";
import { type InlineHandler, InlineTask } from "./inline_task";
import { InlineTree } from "./inline_tree";
import type { ServedApp } from "./served_app";

/** The part of `Client` that an app's callers use. */
export interface AppClient extends Pick<Client, "start" | "map" | "result" | "get" | "cancel"> {
  run(handler: string, payload: string, options: TaskOptions): Promise<Buffer>;
}

/** A call of `inline` that is under way. */
export interface InlineRun {
  tasks: Task[];
  clients: Map<ServedApp, InlineClient>;
  standIns: Map<string, Handle>;
}

/** The latest is last. */
export const inlineRuns: InlineRun[] = [];

/** A fork may call a function of any app. */
export const knownApps = new Set<ServedApp>();

export class InlineClient implements AppClient {
  readonly #results = new Map<string, { task: Task; output: Buffer }>();
  readonly #byRequestId = new Map<string, { request: string; task: Promise<Task> }>();
  #context?: Promise<unknown>;

  constructor(
    private readonly app: ServedApp,
    private readonly inlineRun: InlineRun,
  ) {}

  async start(handler: string, payload: Payload = "", options: TaskOptions = {}): Promise<Task> {
    const { requestId } = options;
    if (!requestId) return this.#run(handler, payload, options);
    const request = `${handler} ${String(payload)}`;
    const first = this.#byRequestId.get(requestId) ?? {
      request,
      task: this.#run(handler, payload, options),
    };
    this.#byRequestId.set(requestId, first);
    if (first.request === request) return first.task;
    throw new Refused("REQUEST_ID_REUSED", "request_id belongs to a different request");
  }

  async run(handler: string, payload: Payload, options: TaskOptions = {}): Promise<Buffer> {
    return this.result((await this.start(handler, payload, options)).id);
  }

  async *map(
    handler: string,
    payloads: Iterable<Payload> | AsyncIterable<Payload>,
    options?: TaskOptions,
  ): AsyncGenerator<Buffer> {
    for await (const payload of payloads) yield await this.run(handler, payload, options);
  }

  async result(id: string): Promise<Buffer> {
    const task = await this.get(id);
    if (task.state !== "succeeded") throw new TaskFailed(task);
    return this.#results.get(id)!.output;
  }

  get(id: string): Promise<Task> {
    const found = this.#results.get(id);
    return found
      ? Promise.resolve(found.task)
      : Promise.reject(new Refused("UNKNOWN_TASK", `there is no task ${id}`));
  }

  /** Each task has ended already. */
  cancel(id: string): Promise<Task> {
    return this.get(id);
  }

  async #run(handler: string, payload: Payload, options: TaskOptions): Promise<Task> {
    const { params, key, requestId, contentType } = options;
    const request = {
      handler,
      params,
      key,
      content_type: contentType,
      payload: Buffer.from(payload).toString("base64"),
    };
    const task = new InlineTask(this.#find(handler)!, request, { requestId });
    await new InlineTree(
      (name) => this.#find(name),
      (ended) => this.#conclude(ended),
    ).run(task);
    return this.get(task.id);
  }

  #find(name: string): InlineHandler | undefined {
    const definition = this.app.definitions.get(name);
    if (definition) {
      const { maxAttempts = 1 } = definition.settings;
      const context = (): unknown => (this.#context ??= Promise.resolve(this.app.setup?.()));
      return { handle: this.app.handler(1), isJson: true, maxAttempts, context };
    }
    const handle = this.inlineRun.standIns.get(name);
    if (handle) return { handle, isJson: false, maxAttempts: 1, context: () => undefined };
    const other = [...knownApps].find((app) => app.definitions.has(name));
    return other && clientOf(other, this.inlineRun).#find(name);
  }

  #conclude(ended: InlineTask): void {
    const task = ended.record();
    this.#results.set(task.id, { task, output: ended.output });
    this.inlineRun.tasks.push(task);
  }
}

function clientOf(app: ServedApp, run: InlineRun): InlineClient {
  if (!run.clients.has(app)) run.clients.set(app, new InlineClient(app, run));
  return run.clients.get(app)!;
}

export function inlineClientOf(app: ServedApp): InlineClient | undefined {
  const run = inlineRuns.at(-1);
  return run && clientOf(app, run);
}
