// Which replica a client talks to, and when a call may be made again.

import { randomUUID } from "node:crypto";
import { setTimeout } from "node:timers/promises";
import { Connection } from "./connection";
import { ThreadmillError } from "./errors";
import type { CallOptions, ClientOptions } from "./types";
import type { WireRequest } from "./wire";

const FULL = ["POOL_FULL", "PENDING_LIMIT", "KEY_FULL", "QUEUE_DELAY"];
const AWAY = ["POOL_SHUT_DOWN", "STORE_UNAVAILABLE", "UNREACHABLE", "CONNECTION_LOST"];
const CANCEL_MS = 10_000;
const STEADY_MS = 5000; // A connection that lasted this long has ended the outage before it.

/** A request, and what is known of its task. A task that is only watched has no request. */
export interface Submission {
  request?: WireRequest;
  taskId?: string;
  isDurable?: boolean;
  hasEnded?: boolean;
}

/** Whether the task may exist, with nothing by which a repeat would be sure to find it. */
const mayRunTwice = (
  { request, isDurable }: Submission,
  { reason, taskId }: ThreadmillError,
): boolean =>
  request !== undefined &&
  !isDurable &&
  (taskId !== "" || ["CONNECTION_LOST", "STORE_UNAVAILABLE"].includes(reason));

export class Session {
  #connection?: Connection;
  #connections = 0;
  readonly #cancels = new Set<Promise<void>>();

  constructor(
    readonly addresses: string[],
    readonly options: ClientOptions,
  ) {}

  async close(): Promise<void> {
    await Promise.all(this.#cancels);
    this.#connection?.retire();
    this.#connection = undefined;
  }

  /** For a method that is safe to repeat. */
  call<Reply>(method: string, request: object, { signal }: CallOptions): Promise<Reply> {
    return this.repeat((to) => to.call<Reply>(method, request, { signal }), signal);
  }

  async repeat<T>(
    attempt: (to: Connection) => Promise<T>,
    signal?: AbortSignal,
    submission: Submission = {},
  ): Promise<T> {
    const once = async function* (to: Connection): AsyncGenerator<T> {
      yield await attempt(to);
    };
    return (await this.resume(once, signal, submission).next()).value as T;
  }

  /** Tries again while the server is full or away, unless a task might then run twice. */
  async *resume<T>(
    attempt: (to: Connection) => AsyncIterable<T>,
    signal: AbortSignal | undefined,
    submission: Submission,
  ): AsyncGenerator<T, void> {
    const { patience = 60_000, waitForRoom = true } = this.options;
    let awaySince: number | undefined;
    for (let pause = 10; ; pause = Math.min(2 * pause, 1000)) {
      signal?.throwIfAborted();
      const connection = (this.#connection ??= new Connection(
        this.addresses[this.#connections++ % this.addresses.length]!,
        this.options,
      ));
      const began = performance.now();
      try {
        const { request } = submission;
        if (request && !submission.taskId) {
          submission.isDurable = (await connection.poolOf(request.handler, signal))?.settings
            .durable;
          if (submission.isDurable) request.requestId ||= randomUUID();
        }
        yield* attempt(connection);
        return;
      } catch (error) {
        signal?.throwIfAborted();
        if (!(error instanceof ThreadmillError)) throw error;
        if (AWAY.includes(error.reason)) {
          if (this.#connection === connection) this.#connection = undefined;
          connection.retire();
          const now = performance.now();
          const wasSteady = error.reason !== "UNREACHABLE" && now - began > STEADY_MS;
          if (awaySince === undefined || wasSteady) awaySince = now;
          error.taskId ||= submission.taskId ?? "";
          if (now - awaySince >= patience || mayRunTwice(submission, error)) throw error;
        } else if (FULL.includes(error.reason) && waitForRoom) {
          awaySince = undefined;
        } else {
          throw error;
        }
      }
      await setTimeout((pause * (1 + Math.random())) / 2, undefined, { signal }).catch(
        () => undefined,
      );
    }
  }

  /** For a caller that gives up. The server cancels only a task with no request id. */
  abandon(submission: Submission): void {
    if (!submission.request?.requestId || submission.hasEnded) return;
    submission.hasEnded = true;
    const done: Promise<void> = this.#cancel(submission.taskId, submission.request.requestId)
      .catch(() => undefined)
      .finally(() => this.#cancels.delete(done));
    this.#cancels.add(done);
  }

  async #cancel(id: string | undefined, requestId: string): Promise<void> {
    const options = { signal: AbortSignal.timeout(CANCEL_MS) };
    // It may still be on its way in.
    for (const pause of [0, 500]) {
      if (id) break;
      await setTimeout(pause);
      const { tasks } = await this.call<{ tasks: { id: string }[] }>(
        "ListTasks",
        { filter: { requestId } },
        options,
      );
      id = tasks[0]?.id;
    }
    if (id) await this.call("CancelTask", { id }, options);
  }
}
