// Which replica a client talks to, and when a call may be made again.

import { randomUUID } from "node:crypto";
import { setTimeout } from "node:timers/promises";
import { Cancels } from "./cancels";
import { Connection, type ConnectionOptions } from "./connection";
import { CallNotTaken, Disconnected, ThreadmillError } from "./errors";
import type { CallOptions, Pool } from "./types";
import type { WireRequest } from "./wire";

const FULL = ["POOL_FULL", "PENDING_LIMIT", "KEY_FULL", "QUEUE_DELAY"];
const AWAY = ["POOL_SHUT_DOWN", "STORE_UNAVAILABLE", "UNREACHABLE", "CONNECTION_LOST"];
const STEADY_MS = 5000; // A connection that lasted this long has ended the outage before it.
/** How often in a row a call that the server did not take is repeated before that is an outage. */
const MOST_UNTAKEN = 5;

/** A request, and what is known of its task. A task that is only watched has no request. */
export interface Submission {
  request?: WireRequest;
  taskId?: string;
  /** True unless it is set. */
  isAwaited?: boolean;
  isStored?: boolean;
  /** Of the local pool to which it was last sent. */
  journalId?: string;
  /** A call that failed may have made its task. */
  mayExist?: boolean;
  hasEnded?: boolean;
  /** For a call that submits no task, and yet must not take effect twice. */
  isUnsafeToRepeat?: boolean;
}

const mayHaveMadeTask = ({ reason, taskId }: ThreadmillError): boolean =>
  taskId !== "" || ["CONNECTION_LOST", "STORE_UNAVAILABLE"].includes(reason);

/** Whether the task may exist, with nothing by which a repeat would be sure to find it. */
const mayRunTwice = (
  { request, isStored, isUnsafeToRepeat = request !== undefined && !isStored }: Submission,
  error: ThreadmillError,
): boolean => isUnsafeToRepeat && mayHaveMadeTask(error);

/** Gives a request that `pool` will store a request id, by which a repeat finds its task. */
function identify(submission: Submission, request: WireRequest, pool: Pool | undefined): void {
  const journalId = pool?.journalId ?? "";
  if (submission.mayExist && submission.journalId && submission.journalId !== journalId)
    throw new Disconnected("CONNECTION_LOST", "the server that may have the task is not back");
  submission.journalId = journalId;
  const isInJournal = journalId !== "" && (!!request.requestId || submission.isAwaited === false);
  submission.isStored = isInJournal || pool?.settings.durable;
  if (submission.isStored) request.requestId ||= randomUUID();
}

export class Session {
  #connection?: Connection;
  #connections = 0;
  readonly #cancels = new Cancels((method, request, signal) =>
    this.call(method, request, { signal }),
  );

  constructor(
    readonly addresses: string[],
    readonly options: ConnectionOptions,
  ) {}

  async close(): Promise<void> {
    await this.#cancels.settled();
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
    let untaken = 0;
    for (let pause = 10; ; pause = Math.min(2 * pause, 1000)) {
      signal?.throwIfAborted();
      const connection = (this.#connection ??= new Connection(
        this.addresses[this.#connections++ % this.addresses.length]!,
        this.options,
      ));
      const began = performance.now();
      try {
        const { request } = submission;
        if (request && !submission.taskId)
          identify(submission, request, await connection.pools.find(request.handler, signal));
        yield* attempt(connection);
        return;
      } catch (error) {
        signal?.throwIfAborted();
        if (!(error instanceof ThreadmillError)) throw error;
        untaken = error instanceof CallNotTaken ? untaken + 1 : 0;
        // The channel reconnects by itself, to the address that knows this client's local tasks.
        if (untaken > 0 && untaken <= MOST_UNTAKEN) continue;
        if (AWAY.includes(error.reason)) {
          if (this.#connection === connection) this.#connection = undefined;
          connection.retire();
          const now = performance.now();
          const wasSteady = error.reason !== "UNREACHABLE" && now - began > STEADY_MS;
          if (awaySince === undefined || wasSteady) awaySince = now;
          error.taskId ||= submission.taskId ?? "";
          submission.mayExist ||= mayHaveMadeTask(error);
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
    if (submission.taskId) this.#cancels.byId(submission.taskId);
    else this.#cancels.byRequestId(submission.request.requestId);
  }
}
