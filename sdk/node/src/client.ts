import { map } from "./bulk";
import { OutputRestarted } from "./errors";
import { outputOf, outputs, run, watch } from "./follow";
import { Session } from "./session";
import type {
  CallOptions,
  ClientOptions,
  Payload,
  Pool,
  Source,
  Task,
  TaskEvent,
  TaskOptions,
} from "./types";
import { bytesOf, duration, poolsOf, requestOf, taskOf, type WireTask } from "./wire";

type TaskReply = { task: WireTask };

/** It connects at the first call. An abort, or leaving a loop early, cancels the call's tasks. */
export class Client {
  readonly #session: Session;

  /** `address` may list several replicas. It is $THREADMILL_ADDRESS or 127.0.0.1:50051 by default. */
  constructor(address?: string | string[], options: ClientOptions = {}) {
    address ||= process.env.THREADMILL_ADDRESS || "127.0.0.1:50051";
    this.#session = new Session([address].flat(), options);
  }

  /** Gives the output, or throws `TaskFailed` or `Refused`. */
  run(handler: string, payload: Source = "", options: TaskOptions = {}): Promise<Buffer> {
    return outputOf(run(this.#session, handler, payload, options));
  }

  /** Outputs in order, with at most `window` tasks ahead. A failure cancels the rest. */
  map(
    handler: string,
    payloads: Iterable<Payload> | AsyncIterable<Payload>,
    options: TaskOptions & { window?: number } = {},
  ): AsyncGenerator<Buffer> {
    return map(this.#session, handler, payloads, options);
  }

  /** The output in pieces, as it is made. It counts only if no error follows. */
  async *stream(
    handler: string,
    source: Source = "",
    options: TaskOptions = {},
  ): AsyncGenerator<Buffer> {
    let given = 0;
    for await (const { offset, data } of outputs(run(this.#session, handler, source, options))) {
      if (offset < given)
        throw new OutputRestarted("OUTPUT_RESTARTED", "a retry began the output again");
      given += data.length;
      if (data.length > 0) yield data;
    }
  }

  /** Resolves once the task is admitted. It goes on without this client. */
  async start(handler: string, payload: Payload = "", options: TaskOptions = {}): Promise<Task> {
    const request = { ...requestOf(handler, options), payload: bytesOf(payload) };
    const reply = await this.#session.repeat(
      (to) => to.call<TaskReply>("Submit", request, options),
      options.signal,
      { request },
    );
    return taskOf(reply.task);
  }

  /** Waits for any task's output. An abort cancels nothing. */
  result(id: string, options: CallOptions = {}): Promise<Buffer> {
    return outputOf(this.watch(id, options));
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

  async stats(options: CallOptions = {}): Promise<Record<string, Pool>> {
    return poolsOf(await this.#session.call("Stats", {}, options));
  }

  /** Drains or stops one pool or all, on one replica, and waits up to `wait` for that. */
  async shutdown(
    options: CallOptions & { pool?: string; now?: boolean; wait?: number; exit?: boolean } = {},
  ): Promise<Record<string, Pool>> {
    const { pool, now, wait, exit, signal } = options;
    const mode = now ? "SHUTDOWN_MODE_NOW" : "SHUTDOWN_MODE_DRAIN";
    // It is sent once, since a repeat could stop another replica.
    const connection = await this.#session.repeat(
      (to) => to.poolOf("", signal).then(() => to),
      signal,
    );
    return poolsOf(
      await connection.call(
        "Shutdown",
        { pool, mode, waitTimeout: duration(wait), exitProcess: exit },
        { signal },
      ),
    );
  }

  /** Resolves once what was given up has been cancelled. Calls under way go on. */
  close(): Promise<void> {
    return this.#session.close();
  }
}
