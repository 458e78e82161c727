export { Client } from "./client";
export { Disconnected, OutputRestarted, Refused, TaskFailed, ThreadmillError } from "./errors";
export type * from "./types";
