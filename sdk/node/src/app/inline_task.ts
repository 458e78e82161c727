// One task under `inline`.

import { randomUUID } from "node:crypto";
import type { Children, Progress, Task } from "../types";
import type { Failure } from "../worker/failures";
import type { ChildResult } from "../worker/requests";
import { type Handle, Runner } from "../worker/runner";

/** A function of an app, or a test's stand-in for another handler. */
export interface InlineHandler {
  handle: Handle;
  isJson: boolean;
  maxAttempts: number;
  context: () => unknown;
}

/** With the keys of the worker protocol. */
export interface InlineRequest {
  handler: string;
  payload: string;
  params?: Record<string, string>;
  key?: string;
  content_type?: string;
  results?: ChildResult[];
}

export interface InlineFork {
  tasks: InlineRequest[];
  then?: InlineRequest;
  on_failure: string;
}

type Line = Partial<Failure> & {
  chunk?: string;
  output?: string;
  fork?: InlineFork;
  progress?: number;
  message?: string;
};

/** It plays the server's part, so that the worker's own code runs each attempt. */
export class InlineTask {
  readonly id = `inline-${randomUUID()}`;
  state = "running";
  output: Buffer = Buffer.alloc(0);
  failure?: Task["failure"];
  progress?: Progress;
  children?: Children;
  /** How many of its ancestors, itself included, are children, and how many are a `then`. */
  depth = { child: 0, then: 0 };
  readonly #createTime = new Date();
  #attempt = 0;
  #log = "";

  constructor(
    readonly handler: InlineHandler,
    readonly request: InlineRequest,
    private readonly origin: { parentId?: string; requestId?: string },
  ) {}

  /** Makes its attempts. It has then ended, unless this gives a fork. */
  async run(): Promise<InlineFork | undefined> {
    let last: Line;
    do last = await this.#makeAttempt(await this.handler.context());
    while (last.retryable && this.#attempt < this.handler.maxAttempts);
    if (last.error !== undefined)
      this.fail(last.invalid ? "INVALID_INPUT" : "WORKER_ERROR", last.error);
    else if (!last.fork) this.state = "succeeded";
    return last.fork;
  }

  succeed(output: Buffer): void {
    this.state = "succeeded";
    this.output = output;
  }

  fail(reason: string, message: string): void {
    this.state = "failed";
    this.failure = { reason, message, code: 0 };
  }

  /** For when it has ended. */
  record(): Task {
    const { id, state, failure, progress, children } = this;
    const { handler, key = "" } = this.request;
    const { parentId = "", requestId = "" } = this.origin;
    return {
      ...{ id, handler, pool: "", state, failure, progress, requestId, key },
      ...{ parentId, children, client: "", attemptCount: this.#attempt },
      ...{ createTime: this.#createTime, endTime: new Date(), log: Buffer.from(this.#log) },
    };
  }

  #makeAttempt(context: unknown): Promise<Line> {
    const pieces: Buffer[] = [];
    return new Promise((resolve) => {
      const read = (line: Line): void => {
        this.#log += line.log?.replace(/\n?$/, "\n") ?? "";
        pieces.push(Buffer.from(line.chunk ?? line.output ?? "", "base64"));
        if (line.progress !== undefined)
          this.progress = { fraction: line.progress, message: line.message ?? "" };
        if ("output" in line) this.output = Buffer.concat(pieces);
        if ("output" in line || "error" in line || "fork" in line) resolve(line);
      };
      new Runner(this.handler.handle, context, read).take({
        ...this.request,
        id: this.id,
        params: this.request.params ?? {},
        attempt: ++this.#attempt,
        max_attempts: this.handler.maxAttempts,
      });
    });
  }
}
