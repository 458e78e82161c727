// What a task's events add up to.

import type { Task } from "../server/messages";
import type { TaskEvent } from "../server/task_events";
import { SHOWN_BYTES } from "./content";

export interface WatchedTask {
  task?: Task;
  /** The end of the log, with nothing missing in between. */
  log: Uint8Array;
  /** How many bytes the task has logged in all. */
  logEnd: number;
  /** The start of the output. */
  output: Uint8Array;
  /** Why the rest may be out of date. */
  error?: unknown;
}

export const UNSEEN: WatchedTask = { log: new Uint8Array(), logEnd: 0, output: new Uint8Array() };

function joined(first: Uint8Array, second: Uint8Array): Uint8Array {
  const both = new Uint8Array(first.length + second.length);
  both.set(first);
  both.set(second, first.length);
  return both;
}

export function withEvent(before: WatchedTask, event: TaskEvent): WatchedTask {
  const { task, log, logEnd, output } = before;
  switch (event.kind) {
    case "error":
      return { ...before, error: event.error };
    case "task":
      return { ...before, task: event.task, error: undefined };
    case "progress":
      return { ...before, task: task && { ...task, progress: event.progress } };
    case "log": {
      const follows = event.end - event.bytes.length === logEnd;
      const all = follows ? joined(log, event.bytes) : event.bytes;
      return { ...before, log: all.subarray(-SHOWN_BYTES), logEnd: event.end };
    }
    case "output": {
      const all = joined(output.subarray(0, event.offset), event.bytes);
      return { ...before, output: all.subarray(0, SHOWN_BYTES) };
    }
  }
}
