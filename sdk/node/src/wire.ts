// The contract's messages, as far as the client reads them.

import { join } from "node:path";
import { loadSync, type ServiceDefinition } from "@grpc/proto-loader";
import type { Payload, Pool, Progress, Task, TaskFilter, TaskOptions } from "./types";

const CONTRACT = loadSync(join(__dirname, "threadmill/v1/executor.proto"), {
  longs: Number,
  enums: String,
  defaults: true,
  oneofs: true,
});
export const METHODS = CONTRACT["threadmill.v1.ExecutorService"] as ServiceDefinition;
const STATES = CONTRACT["threadmill.v1.TaskState"]!.type as { value: { name: string }[] };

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

const FILTER_FIELDS = [
  ...["pool", "handler", "states", "key"],
  ...["requestId", "failureReason", "parentId", "client"],
];

/** The encoder would drop an unknown field or state, and the filter would then match more. */
export function filterOf(filter: TaskFilter): object {
  const { states = [] } = filter;
  const field = Object.keys(filter).find((name) => !FILTER_FIELDS.includes(name));
  if (field) throw new TypeError(`a filter has no ${field}; it has ${FILTER_FIELDS.join(", ")}`);
  const names = states.map((state) => `TASK_STATE_${state.toUpperCase()}`);
  const unknown = names.findIndex((name) => !STATES.value.some((each) => each.name === name));
  if (unknown >= 0) throw new TypeError(`there is no state "${states[unknown]}"`);
  return { ...filter, states: names };
}

const dateOf = ({ seconds, nanos }: Time): Date => new Date(seconds * 1000 + nanos / 1e6);
const word = (value: string, prefix: string): string =>
  String(value).replace(prefix, "").toLowerCase();

export function taskOf(task: WireTask, log = task.log): Task {
  const { id, handler, pool, attemptCount, requestId, key, parentId, client } = task;
  return {
    ...{ id, handler, pool, attemptCount, requestId, key, parentId, client, log },
    state: word(task.state, "TASK_STATE_"),
    failure: task.failure ?? undefined,
    ...(task.progress && { progress: task.progress }),
    ...(task.children && { children: task.children }),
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
