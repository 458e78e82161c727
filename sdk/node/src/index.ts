export { Client } from "./client";
export {
  DeadlineExceeded,
  Disconnected,
  OutputRestarted,
  Refused,
  TaskFailed,
  ThreadmillError,
} from "./errors";
export type * from "./types";
