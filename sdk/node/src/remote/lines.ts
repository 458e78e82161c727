// Translates between worker.proto and the lines of the local worker protocol.

import { duration } from "../wire";
import type { Request } from "../worker/requests";
import type { Assignment, AttemptError } from "./messages";
import { MOST_SLOTS, type Options } from "./options";

const LONGEST_ERROR = 1024;
const LONGEST_PROGRESS_MESSAGE = 256;
const LONGEST_RETRY_SECONDS = 366 * 24 * 3600;

/** A line that is about one task. */
export interface Reply {
  id: string;
  output?: string;
  chunk?: string;
  fork?: object;
  log?: string;
  progress?: number;
  message?: string;
  error?: string;
  retryable?: boolean;
  invalid?: boolean;
  retry_after?: number;
}

export interface ReadyLine {
  ready: true;
  version?: string;
  handlers?: unknown;
  schedules?: unknown;
  concurrency?: number;
}

/** What a loaded process offers the server. */
export interface Offer {
  version: string;
  declaration: string;
  concurrency: number;
}

export function parseLine(text: string): object {
  try {
    const line: unknown = JSON.parse(text);
    if (typeof line === "object" && line !== null) return line;
  } catch {
    // The error below quotes the line.
  }
  throw new Error(`sent a line that is not a JSON object: ${JSON.stringify(text.slice(0, 100))}`);
}

/** It throws if the flags do not suit what the process has loaded. */
export function offerOf(line: ReadyLine, { handler, concurrency }: Options): Offer {
  if (line.ready !== true) throw new Error('did not begin with {"ready": true}');
  if (line.handlers && handler)
    throw new Error("loaded an app, which names its own functions; leave out --handler");
  if (!line.handlers && !handler)
    throw new Error("loaded a plain function; give it a name with --handler NAME");
  const count = concurrency ?? line.concurrency ?? 1;
  if (!Number.isInteger(count) || count < 1 || count > MOST_SLOTS)
    throw new Error(`declared a concurrency of ${count}; it must be from 1 to ${MOST_SLOTS}`);
  const handlers = line.handlers ?? [{ name: handler, content_type: "application/octet-stream" }];
  return {
    version: line.version ?? "",
    declaration: JSON.stringify({ handlers, schedules: line.schedules }),
    concurrency: count,
  };
}

function requestOf(assignment: Assignment): string {
  const { payload } = assignment;
  const resultsSize = Number(assignment.resultsSize);
  const fields = JSON.stringify({
    id: assignment.taskId,
    payload: payload.toString("base64", resultsSize),
    params: assignment.params,
    handler: assignment.handler,
    attempt: assignment.attempt,
    max_attempts: assignment.maxAttempts,
    key: assignment.key || undefined,
    content_type: assignment.contentType || undefined,
    traceparent: assignment.traceparent || undefined,
    client: assignment.client || undefined,
  } satisfies Request);
  if (resultsSize === 0) return fields;
  // The results are JSON already.
  return `{"results":${payload.toString("utf8", 0, resultsSize)},${fields.slice(1)}`;
}

/** The line for one assignment or one batch. It throws if that is too long for a string. */
export function requestLine(assignments: Assignment[]): string {
  const requests = assignments.map(requestOf).join();
  return assignments[0]!.batch === "0" ? requests : `{"batch":[${requests}]}`;
}

const shortened = (text: string, length: number): string => text.slice(0, length).toWellFormed();

export const progressOf = ({ progress = 0, message = "" }: Reply) => ({
  fraction: progress,
  message: shortened(message, LONGEST_PROGRESS_MESSAGE),
});

export function errorOf({
  error,
  invalid,
  retryable,
  retry_after,
}: Reply): AttemptError | undefined {
  if (error === undefined) return undefined;
  const reason = invalid ? "INVALID_INPUT" : "WORKER_ERROR";
  return {
    failure: { reason, message: shortened(error, LONGEST_ERROR) },
    permanent: invalid || retryable === false,
    retryAfter:
      retry_after === undefined
        ? undefined
        : duration(Math.min(retry_after, LONGEST_RETRY_SECONDS) * 1000),
  };
}
