// The client that `inline` puts in place of the real one.

import { randomUUID } from "node:crypto";
import type { Client } from "../client";
import { Refused, TaskFailed } from "../errors";
import type { Payload, Progress, Task, TaskOptions } from "../types";
import type { Failure } from "../worker/failures";
import { Runner } from "../worker/runner";
import type { ServedApp } from "./served_app";

/** The part of `Client` that an app's callers use. */
export interface AppClient extends Pick<Client, "start" | "map" | "result" | "get" | "cancel"> {
  run(handler: string, payload: string, options: TaskOptions): Promise<Buffer>;
}

/** A call of `inline` that is under way. */
export interface InlineRun {
  tasks: Task[];
  clients: Map<ServedApp, InlineClient>;
}

/** The latest is last. */
export const inlineRuns: InlineRun[] = [];

type Line = Partial<Failure> & {
  chunk?: string;
  output?: string;
  progress?: number;
  message?: string;
};

/** It plays the server's part, so that the worker's own code runs each attempt. */
export class InlineClient implements AppClient {
  readonly #results = new Map<string, { task: Task; output: Buffer }>();
  readonly #byRequestId = new Map<string, { request: string; task: Promise<Task> }>();
  #context?: Promise<unknown>;

  /** It adds each task that ends to `ended`. */
  constructor(
    private readonly app: ServedApp,
    private readonly ended: Task[],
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
    if (task.failure) throw new TaskFailed(task);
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
    const context = await (this.#context ??= Promise.resolve(this.app.setup?.()));
    const { params = {}, key = "", requestId = "", contentType } = options;
    const most = this.app.definitions.get(handler)!.settings.maxAttempts ?? 1;
    const id = `inline-${randomUUID()}`;
    const request = {
      id,
      handler,
      params,
      key,
      content_type: contentType,
      max_attempts: most,
      payload: Buffer.from(payload).toString("base64"),
    };
    const createTime = new Date();
    let log = "";
    let pieces: Buffer[] = [];
    let progress: Progress | undefined;
    let attempt = 0;
    let last: Line;
    do {
      pieces = [];
      last = await new Promise<Line>((resolve) => {
        const read = (line: Line): void => {
          log += line.log?.replace(/\n?$/, "\n") ?? "";
          pieces.push(Buffer.from(line.chunk ?? line.output ?? "", "base64"));
          if (line.progress !== undefined)
            progress = { fraction: line.progress, message: line.message ?? "" };
          if ("output" in line || "error" in line) resolve(line);
        };
        new Runner(this.app.handler(1), context, read).take({ ...request, attempt: ++attempt });
      });
    } while (last.retryable && attempt < most);

    const reason = last.invalid ? "INVALID_INPUT" : "WORKER_ERROR";
    const failure = last.error === undefined ? undefined : { reason, message: last.error, code: 0 };
    const task: Task = {
      ...{ id, handler, pool: "", state: failure ? "failed" : "succeeded", failure, progress },
      ...{
        attemptCount: attempt,
        requestId,
        key,
        createTime,
        endTime: new Date(),
        log: Buffer.from(log),
      },
    };
    this.#results.set(id, { task, output: Buffer.concat(pieces) });
    this.ended.push(task);
    return task;
  }
}

export function inlineClientOf(app: ServedApp): InlineClient | undefined {
  const run = inlineRuns.at(-1);
  if (run && !run.clients.has(app)) run.clients.set(app, new InlineClient(app, run.tasks));
  return run?.clients.get(app);
}
