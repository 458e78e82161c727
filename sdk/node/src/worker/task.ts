// A task, as the function sees it, and its lines to the server.

import { format } from "node:util";
import { ChildFailed } from "../errors";
import { failureOf, PermanentError } from "./failures";
import { ForkLine } from "./fork";
import { bytesOf } from "./output";
import { currentPrinter, LineBuffer, type Printer } from "./printing";
import type { ChildResult, Request } from "./requests";

export interface Task<Context = unknown> {
  readonly id: string;
  readonly payload: Buffer;
  readonly params: Record<string, string>;
  readonly traceparent?: string;
  readonly handler: string;
  /** From 1 to `maxAttempts`. */
  readonly attempt: number;
  readonly maxAttempts: number;
  readonly key: string;
  readonly contentType: string;
  /** The named client whose task it is, or empty. */
  readonly client: string;
  /** Only in the `then` of a fork: each child's output, in order. */
  readonly results?: (Buffer | ChildFailed)[];
  /** What the set-up function returned. */
  readonly context: Context;
  /** It aborts on a cancel or a time-out. */
  readonly signal: AbortSignal;
  readonly cancelled: boolean;
  progress(fraction: number, message?: string): void;
  log(text: string): void;
}

async function encoded(output: unknown): Promise<string> {
  try {
    return (await bytesOf(output)).toString("base64");
  } catch (error) {
    throw new PermanentError(`the output is not bytes, text or fit for JSON: ${String(error)}`);
  }
}

export class HeldTask implements Task, Printer {
  readonly id: string;
  readonly payload: Buffer;
  readonly params: Record<string, string>;
  readonly traceparent?: string;
  readonly handler: string;
  readonly attempt: number;
  readonly maxAttempts: number;
  readonly key: string;
  readonly contentType: string;
  readonly client: string;
  readonly childResults?: ChildResult[];
  #results?: Task["results"];
  readonly #controller = new AbortController();
  readonly signal: AbortSignal = this.#controller.signal;
  readonly #printed = new LineBuffer((log) => this.#send({ log }));
  hasEnded = false;

  constructor(
    request: Request,
    readonly context: unknown,
    private readonly reply: (line: object) => void,
  ) {
    ({ id: this.id, params: this.params, traceparent: this.traceparent } = request);
    this.payload = Buffer.from(request.payload, "base64");
    this.handler = request.handler ?? "";
    this.attempt = request.attempt ?? 1;
    this.maxAttempts = request.max_attempts ?? 1;
    this.key = request.key ?? "";
    this.contentType = request.content_type ?? "";
    this.client = request.client ?? "";
    this.childResults = request.results;
  }

  get results(): Task["results"] {
    return (this.#results ??= this.childResults?.map((each) =>
      "error" in each ? new ChildFailed(each) : Buffer.from(each.output, "base64"),
    ));
  }

  get cancelled(): boolean {
    return this.signal.aborted;
  }

  progress(fraction: number, message = ""): void {
    const progress = Math.min(Math.max(Number(fraction) || 0, 0), 1);
    this.#send({ progress, message: format(message).toWellFormed() });
  }

  log(text: string): void {
    this.flushPrints();
    this.#send({ log: format(text).toWellFormed() });
  }

  print(bytes: Uint8Array): void {
    this.#printed.write(bytes);
  }

  flushPrints(): void {
    this.#printed.flush();
  }

  /** What the signal's listeners print goes to this task's log. */
  cancel(): void {
    currentPrinter.run(this, () => this.#controller.abort());
  }

  async write(chunk: unknown): Promise<void> {
    this.#send({ chunk: await encoded(chunk) });
  }

  /** Sends the final line, once `output` has settled. It never rejects. */
  async end(output: Promise<unknown>): Promise<void> {
    let final: object;
    try {
      const value = await output;
      final = value instanceof ForkLine ? await value.line() : { output: await encoded(value) };
    } catch (thrown) {
      const { log, error, ...details } = failureOf(thrown);
      if (log) this.log(log);
      final = { error: error.toWellFormed(), ...details };
    }
    this.flushPrints();
    this.#send(final);
    this.hasEnded = true;
  }

  /** A line after the final one is dropped, since the server may take it for the next task's. */
  #send(fields: object): void {
    if (!this.hasEnded) this.reply({ id: this.id, ...fields });
  }
}
