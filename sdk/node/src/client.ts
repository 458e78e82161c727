import { map } from "./bulk";
import { chooseTls } from "./channel";
import type { Connection } from "./connection";
import { defaultAddress, defaultToken } from "./environment";
import { outputOf, piecesOf, run, watch } from "./follow";
import { Session } from "./session";
import { withDeadline } from "./signals";
import { claimPayload, startReading } from "./sources";
import type {
  CallOptions,
  ClientOptions,
  DeadlineOptions,
  Payload,
  Pool,
  Source,
  Task,
  TaskEvent,
  TaskFilter,
  TaskOptions,
} from "./types";
import { bytesOf, duration, filterOf, poolsOf, requestOf, taskOf, type WireTask } from "./wire";

type TaskReply = { task: WireTask };
type Page = { tasks: WireTask[]; nextPageToken: string };

const PAGE_SIZE = 1000;

/** It connects at the first call. An abort, or leaving a loop early, cancels the call's tasks. */
export class Client {
  readonly #session: Session;

  /** `address` may list several replicas. It is $THREADMILL_ADDRESS or 127.0.0.1:50051 by default. */
  constructor(address?: string | string[], options: ClientOptions = {}) {
    this.#session = new Session([address || defaultAddress()].flat(), {
      ...options,
      token: options.token ?? defaultToken(),
      tls: options.tls ?? chooseTls(),
      mayUseProxy: Boolean(address), // The command line uses no proxy for the default address.
    });
  }

  /** Gives the output, or throws `TaskFailed` or `Refused`. */
  async run(handler: string, payload: Source = "", options: TaskOptions = {}): Promise<Buffer> {
    return outputOf(run(this.#session, handler, claimPayload(payload, options.signal), options));
  }

  /** Outputs in order, with at most `window` tasks ahead. A failure cancels the rest. */
  map(
    handler: string,
    payloads: Iterable<Payload> | AsyncIterable<Payload>,
    options: TaskOptions & { window?: number } = {},
  ): AsyncGenerator<Buffer> {
    return map(this.#session, handler, startReading(payloads, options.signal), options);
  }

  /** The output in pieces, as it is made. It counts only if no error follows. */
  stream(handler: string, payload: Source = "", options: TaskOptions = {}): AsyncGenerator<Buffer> {
    return piecesOf(run(this.#session, handler, claimPayload(payload, options.signal), options));
  }

  /** Resolves once the task is admitted. It goes on without this client. */
  async start(
    handler: string,
    payload: Payload = "",
    options: TaskOptions & DeadlineOptions = {},
  ): Promise<Task> {
    const request = { ...requestOf(handler, options), payload: bytesOf(payload) };
    const reply = await withDeadline(
      options,
      { what: "the server said that it admitted the task" },
      (signal) =>
        this.#session.repeat(
          (to) => to.call<TaskReply>("Submit", request, { ...options, signal }),
          signal,
          { request, isAwaited: false },
        ),
    );
    return taskOf(reply.task);
  }

  /** Waits for any task's output. An abort or a deadline that passes cancels nothing. */
  result(id: string, options: DeadlineOptions = {}): Promise<Buffer> {
    return withDeadline(options, { what: `task ${id} ended`, taskId: id }, (signal) =>
      outputOf(this.watch(id, { signal })),
    );
  }

  /** From the task as it stands to its final state. */
  watch(id: string, options: CallOptions = {}): AsyncGenerator<TaskEvent> {
    return watch(this.#session, id, options);
  }

  async get(id: string, options: CallOptions = {}): Promise<Task> {
    return taskOf((await this.#session.call<TaskReply>("GetTask", { id }, options)).task);
  }

  /** Resolves once the task has ended. */
  async cancel(id: string, options: CallOptions = {}): Promise<Task> {
    return taskOf((await this.#session.call<TaskReply>("CancelTask", { id }, options)).task);
  }

  /** The tasks that match, from the oldest. It reads a page at a time. */
  async *tasks(filter: TaskFilter = {}, options: CallOptions = {}): AsyncGenerator<Task> {
    const request = { filter: filterOf(filter), pageSize: PAGE_SIZE, pageToken: "" };
    do {
      const page = await this.#session.call<Page>("ListTasks", request, options);
      for (const task of page.tasks) yield taskOf(task);
      request.pageToken = page.nextPageToken;
    } while (request.pageToken);
  }

  async stats(options: CallOptions = {}): Promise<Record<string, Pool>> {
    return poolsOf(await this.#session.call("Stats", {}, options));
  }

  /** Drains or stops one pool or all, on one replica, and waits up to `wait` for that. */
  async shutdown(
    options: CallOptions & { pool?: string; now?: boolean; wait?: number; exit?: boolean } = {},
  ): Promise<Record<string, Pool>> {
    const { pool, now, wait, exit, signal } = options;
    const mode = now ? "SHUTDOWN_MODE_NOW" : "SHUTDOWN_MODE_DRAIN";
    const request = { pool, mode, waitTimeout: duration(wait), exitProcess: exit };
    const attempt = async (to: Connection): Promise<{ pools: Pool[] }> => {
      await to.pools.find("", signal); // A replica that is away fails here, before the request.
      return to.call("Shutdown", request, { signal });
    };
    // A repeat could stop another replica.
    return poolsOf(await this.#session.repeat(attempt, signal, { isUnsafeToRepeat: true }));
  }

  /** Resolves once what was given up has been cancelled. Calls under way go on. */
  close(): Promise<void> {
    return this.#session.close();
  }
}
