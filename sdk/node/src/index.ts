export { App } from "./app/app";
export type * from "./app/types";
export { Client } from "./client";
export {
  ChildFailed,
  type ChildFailure,
  DeadlineExceeded,
  Disconnected,
  OutputRestarted,
  Refused,
  TaskFailed,
  ThreadmillError,
} from "./errors";
export type * from "./types";
export { currentBatch, currentTask } from "./worker/current";
export { InvalidInput, PermanentError, Retry } from "./worker/failures";
export { type Call, call, type Fork, fork, type Then } from "./worker/fork";
