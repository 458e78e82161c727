// The messages of worker.proto, whose comments say what each field means.

import { loadSync, type ServiceDefinition } from "@grpc/proto-loader";
import type { Time } from "../wire";

const SERVICE = loadSync("threadmill/v1/worker.proto", {
  includeDirs: [`${__dirname}/..`],
  longs: String,
  defaults: true,
})["threadmill.v1.WorkerService"] as ServiceDefinition;

export const WORK = SERVICE.Work!;

/** In decimal digits, since a number could not hold every handle or stamp. */
type Int64 = string;
export type Handle = Int64;

export interface WorkRequest {
  hello?: Hello;
  slots?: Slots;
  reports?: Report[];
}

export interface Hello {
  app: string;
  workerId: Buffer;
  connectionNumber: number;
  host: string;
  pid: number;
  version: string;
  declaration: string;
  slots: Slots;
  attempts: HeldAttempt[];
}

export interface Slots {
  count: number;
  prefetch: number;
}

export interface HeldAttempt {
  handle: Handle;
  taskId: string;
  stamp: Int64;
}

export interface Report {
  handle: Handle;
  output?: Buffer;
  log?: Buffer;
  progress?: { fraction: number; message: string };
  end?: "ATTEMPT_END_SUCCEEDED" | "ATTEMPT_END_FAILED" | "ATTEMPT_END_RETURNED";
  error?: AttemptError;
  runMicroseconds?: number;
  forks?: boolean;
}

export interface AttemptError {
  failure: { reason: string; message: string; code?: number };
  permanent?: boolean;
  retryAfter?: Time;
  hasNeighbours?: boolean;
}

export interface WorkResponse {
  welcome: Welcome | null;
  acknowledged: Handle[];
  assignments: Assignment[];
  payloads: { handle: Handle; data: Buffer }[];
  cancelled: Handle[];
  recalled: Handle[];
}

export interface Welcome {
  lease: { seconds: Int64; nanos: number } | null;
  kept: KeptAttempt[];
}

export interface KeptAttempt {
  handle: Handle;
  outputOffset: Int64;
  logOffset: Int64;
}

export interface Assignment extends HeldAttempt {
  handler: string;
  payload: Buffer;
  payloadSize: Int64;
  params: Record<string, string>;
  attempt: number;
  maxAttempts: number;
  key: string;
  contentType: string;
  traceparent: string;
  killGraceMicroseconds: Int64;
  outputLimit: Int64;
  logOffset: Int64;
  batch: Int64;
  resultsSize: Int64;
  client: string;
}

/** Node runs a timer at once if its delay is longer than about 25 days. */
export const timerDelay = (milliseconds: number): number => Math.min(milliseconds, 2 ** 31 - 1);
