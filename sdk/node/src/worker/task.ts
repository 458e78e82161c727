// A task, as the function sees it, and its lines to the server.

import { format, inspect, types } from "node:util";
import { bytesOf } from "./output";
import { currentPrinter, LineBuffer, type Printer } from "./printing";
import type { Request } from "./requests";

/** Fails the task with no retry. */
export class PermanentError extends Error {
  override name = "PermanentError";
}

export interface Task<Context = unknown> {
  readonly id: string;
  readonly payload: Buffer;
  readonly params: Record<string, string>;
  readonly traceparent?: string;
  /** What the set-up function returned. */
  readonly context: Context;
  /** It aborts on a cancel or a time-out. */
  readonly signal: AbortSignal;
  progress(fraction: number, message?: string): void;
  log(text: string): void;
}

/** `instanceof` alone misses an error from another realm, such as a `vm` context. */
export const isError = (value: unknown): value is Error =>
  value instanceof Error || types.isNativeError(value);

/** The fields of a failed task's final line. A function can throw any value, however odd. */
function failureOf(thrown: unknown): { log?: string; error: string; retryable?: boolean } {
  try {
    const log = inspect(thrown);
    const error = isError(thrown) || typeof thrown === "string" ? String(thrown) : log;
    return { log, error, retryable: !(thrown instanceof PermanentError) };
  } catch {
    return { error: "the function threw a value that cannot be printed" };
  }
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
      final = { output: await encoded(await output) };
    } catch (thrown) {
      const { log, error, retryable } = failureOf(thrown);
      if (log) this.log(log);
      final = { error: error.toWellFormed(), retryable };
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
