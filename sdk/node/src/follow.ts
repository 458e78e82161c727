// Running or watching one task, through lost connections.

import type { ClientDuplexStream } from "@grpc/grpc-js";
import type { Connection } from "./connection";
import { Disconnected, OutputRestarted, TaskFailed, ThreadmillError } from "./errors";
import type { Session, Submission } from "./session";
import type { CallOptions, Source, TaskEvent, TaskOptions } from "./types";
import { Upload } from "./upload";
import { requestOf, taskOf, type WireEvent, type WireTask } from "./wire";

const KEPT_LOG = 64 << 10;

type Call = ClientDuplexStream<object, object>;

export function checkRetained({ evicted, id }: WireTask): void {
  if (evicted)
    throw new ThreadmillError("EVICTED", "the task ran earlier, and its result is gone", id);
}

class Follower {
  #place = { attempt: 0, outputOffset: 0, logOffset: 0 };
  #log = Buffer.alloc(0);

  constructor(readonly submission: Submission) {}

  watch(connection: Connection, { signal }: CallOptions): AsyncGenerator<TaskEvent> {
    const call = connection.open("WatchTask", { signal });
    call.end({ id: this.submission.taskId, ...this.#place });
    return this.read(connection, call);
  }

  async *read(connection: Connection, call: Call): AsyncGenerator<TaskEvent> {
    let last: WireEvent | undefined;
    try {
      for await (const { event } of call as AsyncIterable<{ event: WireEvent }>) {
        last = event;
        if (event.kind) yield this.#note(event);
      }
    } catch (error) {
      throw connection.explain(error);
    } finally {
      call.cancel();
    }
    if (last?.kind !== "task" || !last.task.endTime)
      throw new Disconnected("CONNECTION_LOST", "the task's events broke off");
    checkRetained(last.task);
  }

  #note(event: WireEvent): TaskEvent {
    switch (event.kind) {
      case "task":
        this.submission.taskId = event.task.id;
        this.submission.hasEnded = event.task.endTime !== null;
        return { kind: "task", task: taskOf(event.task, this.#log) };
      case "output": {
        const { attempt, offset, data } = event.output;
        this.#place = { ...this.#place, attempt, outputOffset: offset + data.length };
        return { kind: "output", offset, data };
      }
      case "log":
        this.#place.logOffset = event.logEnd;
        this.#log = Buffer.concat([this.#log, event.log]).subarray(-KEPT_LOG);
        return { kind: "log", data: event.log };
      case "progress":
        return { kind: "progress", ...event.progress };
    }
  }
}

/** If the payload cannot be read there is no half-close, and so no task. */
async function send(call: Call, request: object, upload: Upload): Promise<void> {
  let piece = await upload.read(0);
  for (let offset = 0; offset === 0 || piece.length > 0; piece = await upload.read(offset)) {
    const message = { request: offset === 0 ? request : undefined, payload: piece };
    await new Promise((resolve) => call.write(message, resolve));
    if (piece.length === 0 || call.destroyed) break;
    offset += piece.length;
  }
  call.end();
}

export function watch(
  session: Session,
  taskId: string,
  options: CallOptions,
): AsyncGenerator<TaskEvent> {
  const follower = new Follower({ taskId });
  return session.resume((to) => follower.watch(to, options), options.signal, follower.submission);
}

export async function* run(
  session: Session,
  handler: string,
  source: Source,
  options: TaskOptions,
): AsyncGenerator<TaskEvent> {
  const request = requestOf(handler, options);
  const submission: Submission = { request };
  const follower = new Follower(submission);
  const upload = await Upload.of(source);
  const attempt = (to: Connection): AsyncGenerator<TaskEvent> => {
    if (submission.taskId) return follower.watch(to, options);
    const call = to.open("Run", options);
    send(call, request, upload).catch((error: Error) => call.destroy(error));
    return follower.read(to, call);
  };
  const abandon = (): void => session.abandon(submission);
  let hasFailed = false;
  options.signal?.addEventListener("abort", abandon);
  try {
    yield* session.resume(attempt, options.signal, submission);
  } catch (error) {
    hasFailed = true;
    throw error;
  } finally {
    options.signal?.removeEventListener("abort", abandon);
    if (!hasFailed) abandon();
    await upload.close();
  }
}

/** The output's pieces. It throws unless the task succeeds. */
async function* outputs(
  events: AsyncIterable<TaskEvent>,
): AsyncGenerator<{ offset: number; data: Buffer }> {
  let last: TaskEvent | undefined;
  for await (last of events) if (last.kind === "output") yield last;
  if (last?.kind === "task" && last.task.state !== "succeeded") throw new TaskFailed(last.task);
}

export async function* piecesOf(events: AsyncIterable<TaskEvent>): AsyncGenerator<Buffer> {
  let given = 0;
  for await (const { offset, data } of outputs(events)) {
    if (offset < given)
      throw new OutputRestarted("OUTPUT_RESTARTED", "a retry began the output again");
    given += data.length;
    if (data.length > 0) yield data;
  }
}

export async function outputOf(events: AsyncIterable<TaskEvent>): Promise<Buffer> {
  let pieces: Buffer[] = [];
  for await (const { offset, data } of outputs(events)) {
    if (offset === 0) pieces = [];
    pieces.push(data);
  }
  return Buffer.concat(pieces);
}
