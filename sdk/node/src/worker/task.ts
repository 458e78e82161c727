// A task, as the function sees it, and its lines to the server.

import { inspect } from "node:util";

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

export interface Request {
  id: string;
  payload: string;
  params: Record<string, string>;
  traceparent?: string;
}

function encoded(value: unknown): string {
  const bytes =
    value instanceof Uint8Array || typeof value === "string"
      ? value
      : value === undefined
        ? ""
        : JSON.stringify(value);
  return Buffer.from(bytes).toString("base64");
}

export class HeldTask implements Task {
  readonly id: string;
  readonly payload: Buffer;
  readonly params: Record<string, string>;
  readonly traceparent?: string;
  readonly controller = new AbortController();
  readonly signal: AbortSignal = this.controller.signal;
  hasEnded = false;
  #unlogged = ""; // Printed, with no newline yet.

  constructor(
    request: Request,
    readonly context: unknown,
    private readonly send: (line: object) => void,
  ) {
    ({ id: this.id, params: this.params, traceparent: this.traceparent } = request);
    this.payload = Buffer.from(request.payload, "base64");
  }

  progress(fraction: number, message = ""): void {
    this.send({
      id: this.id,
      progress: Math.min(Math.max(fraction || 0, 0), 1),
      message: message.toWellFormed(),
    });
  }

  log(text: string): void {
    this.send({ id: this.id, log: text.toWellFormed() });
  }

  print(text: string): void {
    const all = this.#unlogged + text;
    const end = all.lastIndexOf("\n");
    if (end >= 0) this.log(all.slice(0, end));
    this.#unlogged = all.slice(end + 1);
    if (this.#unlogged.length > 4096) this.print("\n");
  }

  write(chunk: unknown): void {
    this.send({ id: this.id, chunk: encoded(chunk) });
  }

  /** `outcome` is the output, or an `Error`. */
  end(outcome: unknown): void {
    if (this.#unlogged) this.print("\n");
    this.hasEnded = true;
    try {
      if (!(outcome instanceof Error)) return this.send({ id: this.id, output: encoded(outcome) });
    } catch (error) {
      outcome = new PermanentError(
        `the output is not bytes, text or fit for JSON: ${String(error)}`,
      );
    }
    this.log(inspect(outcome));
    this.send({
      id: this.id,
      error: String(outcome).toWellFormed(),
      retryable: !(outcome instanceof PermanentError),
    });
  }
}
