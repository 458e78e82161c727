// Ways to stop waiting: an abort signal, and a deadline.

import { DeadlineExceeded } from "./errors";
import type { DeadlineOptions } from "./types";

/** A longer timer would fire at once. */
const LONGEST_DEADLINE_MS = 2 ** 31 - 1;

/** Settles as `work` does, unless `signal` aborts first. */
export function unlessAborted<T>(work: Promise<T>, signal?: AbortSignal): Promise<T> {
  if (!signal) return work;
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(signal.reason as Error);
    signal.addEventListener("abort", abort);
    void work.then(resolve, reject).finally(() => signal.removeEventListener("abort", abort));
    if (signal.aborted) abort();
  });
}

/** Gives `work` a signal that also aborts at the deadline, with `DeadlineExceeded`. */
export async function withDeadline<T>(
  { deadline = Infinity, signal }: DeadlineOptions,
  awaited: { what: string; taskId?: string },
  work: (signal?: AbortSignal) => Promise<T>,
): Promise<T> {
  if (deadline === Infinity) return work(signal);
  if (typeof deadline !== "number" || !(deadline <= LONGEST_DEADLINE_MS)) {
    throw new RangeError(
      `deadline is ${String(deadline)}; give milliseconds from now, up to ${LONGEST_DEADLINE_MS}`,
    );
  }
  const expiry = new AbortController();
  const expire = (): void => {
    const message = `the deadline of ${deadline} ms passed before ${awaited.what}`;
    expiry.abort(new DeadlineExceeded("DEADLINE_EXCEEDED", message, awaited.taskId));
  };
  const timer = setTimeout(expire, Math.max(deadline, 0));
  try {
    return await work(signal ? AbortSignal.any([signal, expiry.signal]) : expiry.signal);
  } finally {
    clearTimeout(timer);
  }
}
