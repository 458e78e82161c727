// What a function may throw, and the final line that stands for it.

import { inspect, types } from "node:util";

/** Fails the task with no retry. */
export class PermanentError extends Error {
  override name = "PermanentError";
}

/** Fails the task as INVALID_INPUT: the caller's fault, with no retry and no stack. */
export class InvalidInput extends Error {
  override name = "InvalidInput";
}

/** Fails the attempt, and has the next begin `after` milliseconds later, if `maxAttempts` allows. */
export class Retry extends Error {
  override name = "Retry";
  readonly after: number;

  constructor({
    after,
    message = "the function asked for another attempt",
  }: {
    after: number;
    message?: string;
  }) {
    super(message);
    if (!Number.isFinite(after) || after < 0)
      throw new RangeError(`after must be a number of milliseconds from 0, not ${inspect(after)}`);
    this.after = after;
  }
}

/** `instanceof` alone misses an error from another realm, such as a `vm` context. */
export const isError = (value: unknown): value is Error =>
  value instanceof Error || types.isNativeError(value);

export interface Failure {
  log?: string;
  error: string;
  retryable?: boolean;
  invalid?: boolean;
  retry_after?: number;
}

/** The fields of a failed task's final line. A function can throw any value, however odd. */
export function failureOf(thrown: unknown): Failure {
  try {
    if (thrown instanceof InvalidInput)
      return { error: thrown.message || "the input is invalid", invalid: true };
    const log = inspect(thrown);
    const error = isError(thrown) || typeof thrown === "string" ? String(thrown) : log;
    const retryable = !(thrown instanceof PermanentError);
    return {
      log,
      error,
      retryable,
      ...(thrown instanceof Retry && { retry_after: thrown.after / 1000 }),
    };
  } catch {
    return { error: "the function threw a value that cannot be printed" };
  }
}
