// The contract's messages, as far as the client reads them.

import { join } from "node:path";
import { loadSync, type ServiceDefinition } from "@grpc/proto-loader";
import type { Payload, Pool, Progress, Task, TaskOptions } from "./types";

export const METHODS = loadSync(join(__dirname, "threadmill/v1/executor.proto"), {
  longs: Number,
  enums: String,
  defaults: true,
  oneofs: true,
})["threadmill.v1.ExecutorService"] as ServiceDefinition;

export interface Time {
  seconds: number;
  nanos: number;
}

export interface WireRequest {
  handler: string;
  requestId?: string;
  payload?: Buffer;
  wait?: boolean;
}

export interface WireTask extends Omit<Task, "createTime" | "endTime"> {
  createTime: Time;
  endTime: Time | null;
  output: Buffer;
  evicted: boolean;
}

export type WireEvent =
  | { kind: "task"; task: WireTask }
  | { kind: "output"; output: { attempt: number; offset: number; data: Buffer } }
  | { kind: "log"; log: Buffer; logEnd: number }
  | { kind: "progress"; progress: Progress };

export interface WireResult {
  index: number;
  task?: WireTask;
  refusal?: { reason: string; message: string; taskId: string };
}

export const bytesOf = (payload: Payload): Buffer =>
  typeof payload === "string"
    ? Buffer.from(payload)
    : Buffer.from(payload.buffer, payload.byteOffset, payload.byteLength);

export const duration = (ms?: number): Time | undefined =>
  ms === undefined
    ? undefined
    : { seconds: Math.trunc(ms / 1000), nanos: Math.trunc((ms % 1000) * 1e6) };

export function requestOf(handler: string, options: TaskOptions): WireRequest {
  const { params, contentType, requestId, key, priority, timeout, queueTimeout, delay } = options;
  const durations = {
    timeout: duration(timeout),
    queueTimeout: duration(queueTimeout),
    delay: duration(delay),
  };
  return { handler, requestId, ...{ params, contentType, key, priority }, ...durations };
}

const dateOf = ({ seconds, nanos }: Time): Date => new Date(seconds * 1000 + nanos / 1e6);
const word = (value: string, prefix: string): string =>
  String(value).replace(prefix, "").toLowerCase();

export function taskOf(task: WireTask, log = task.log): Task {
  const { id, handler, pool, attemptCount, requestId, key } = task;
  return {
    ...{ id, handler, pool, attemptCount, requestId, key, log },
    state: word(task.state, "TASK_STATE_"),
    failure: task.failure ?? undefined,
    ...(task.progress && { progress: task.progress }),
    createTime: dateOf(task.createTime),
    endTime: task.endTime ? dateOf(task.endTime) : undefined,
  };
}

export const poolsOf = ({ pools }: { pools: Pool[] }): Record<string, Pool> =>
  Object.fromEntries(
    pools.map((pool) => [
      pool.name,
      {
        ...pool,
        runState: word(pool.runState, "RUN_STATE_"),
        settings: { ...pool.settings, growth: word(pool.settings.growth, "GROWTH_") },
      },
    ]),
  );
