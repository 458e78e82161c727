// Many tasks over SubmitStream.

import { setMaxListeners } from "node:events";
import type { ClientDuplexStream } from "@grpc/grpc-js";
import type { Connection } from "./connection";
import { Disconnected, Refused, TaskFailed } from "./errors";
import { checkRetained, outputOf, run } from "./follow";
import type { Session, Submission } from "./session";
import type { Payload, Pool, TaskOptions } from "./types";
import {
  bytesOf,
  requestOf,
  taskOf,
  type WireRequest,
  type WireResult,
  type WireTask,
} from "./wire";

const LARGEST_ITEM = 1 << 20; // A larger one goes through Run.
const LARGEST_WINDOW = 4096; // The server takes no more from one stream.
const MOST_BYTES_IN_FLIGHT = 64 << 20;

class Stream {
  isOpen = true;
  readonly #call: ClientDuplexStream<object, object>;
  readonly #answers = new Map<number, PromiseWithResolvers<WireTask>>();
  #count = 0;
  #unsent: WireRequest[] = [];
  #unsentBytes = 0;

  constructor(
    readonly connection: Connection,
    options: TaskOptions,
  ) {
    this.#call = connection.open("SubmitStream", options);
    void this.#read();
  }

  submit(request: WireRequest): Promise<WireTask> {
    const answer = Promise.withResolvers<WireTask>();
    this.#answers.set(this.#count++, answer);
    if (this.#unsent.push(request) === 1) setImmediate(() => this.#flush());
    if ((this.#unsentBytes += request.payload?.length ?? 0) >= LARGEST_ITEM) this.#flush();
    return answer.promise;
  }

  /** The server still answers what it has. */
  end(): void {
    this.#flush();
    this.#call.end();
  }

  #flush(): void {
    if (this.#unsent.length > 0 && this.isOpen) this.#call.write({ items: this.#unsent });
    this.#unsent = [];
    this.#unsentBytes = 0;
  }

  async #read(): Promise<void> {
    let failure: Error = new Disconnected("CONNECTION_LOST", "the stream ended early");
    try {
      for await (const { results } of this.#call as AsyncIterable<{ results: WireResult[] }>) {
        for (const { index, task, refusal } of results) {
          if (task) this.#answers.get(index)?.resolve(task);
          if (refusal)
            this.#answers
              .get(index)
              ?.reject(new Refused(refusal.reason, refusal.message, refusal.taskId));
          this.#answers.delete(index);
        }
      }
    } catch (error) {
      failure = this.connection.explain(error);
    }
    this.isOpen = false;
    for (const answer of this.#answers.values()) answer.reject(failure);
  }
}

/** Half of the queue is left for others, unless the pool grows only once that is full. */
function windowFor(pool?: Pool): number {
  if (!pool) return 1;
  const { growth, coreSize, maxSize, queueCapacity } = pool.settings;
  const share =
    growth === "queue_first" && coreSize < maxSize ? queueCapacity : Math.ceil(queueCapacity / 2);
  return queueCapacity < 0 ? LARGEST_WINDOW : Math.min(maxSize + share, LARGEST_WINDOW);
}

export async function* map(
  session: Session,
  handler: string,
  payloads: AsyncIterable<Payload>,
  { window, ...given }: TaskOptions & { window?: number },
): AsyncGenerator<Buffer> {
  if (given.requestId)
    throw new TypeError("map takes no requestId, since each task would need its own");
  const leaving = new AbortController();
  const signal = AbortSignal.any([leaving.signal, ...(given.signal ? [given.signal] : [])]);
  setMaxListeners(0, signal);
  const options = { ...given, signal };
  const unanswered = new Set<Submission>();
  signal.addEventListener("abort", () => unanswered.forEach((each) => session.abandon(each)));
  let stream: Stream | undefined;

  async function runOne(payload: Buffer): Promise<Buffer> {
    if (payload.length > LARGEST_ITEM) return outputOf(run(session, handler, payload, options));
    const submission = { request: { ...requestOf(handler, options), payload, wait: true } };
    const attempt = (to: Connection): Promise<WireTask> => {
      if (stream?.connection !== to || !stream.isOpen) {
        const next = new Stream(to, options);
        stream?.end();
        stream = next;
      }
      return stream.submit(submission.request);
    };
    unanswered.add(submission);
    const task = await session
      .repeat(attempt, signal, submission)
      .finally(() => unanswered.delete(submission));
    checkRetained(task);
    if (task.state !== "TASK_STATE_SUCCEEDED") throw new TaskFailed(taskOf(task));
    return task.output;
  }

  const ahead: { output: Promise<Buffer>; size: number; isDone: boolean }[] = [];
  let bytes = 0;
  try {
    window ??= windowFor(await session.repeat((to) => to.pools.find(handler, signal), signal));
    for await (const payload of payloads) {
      const data = bytesOf(payload);
      const entry = { output: runOne(data), size: data.length, isDone: false };
      const noteDone = (): boolean => (entry.isDone = true);
      entry.output.then(noteDone, noteDone);
      ahead.push(entry);
      bytes += entry.size;
      while (
        ahead[0] &&
        (ahead[0].isDone || ahead.length >= window || bytes >= MOST_BYTES_IN_FLIGHT)
      ) {
        bytes -= ahead[0].size;
        yield await ahead.shift()!.output;
      }
    }
    while (ahead[0]) yield await ahead.shift()!.output;
  } finally {
    leaving.abort();
  }
}
