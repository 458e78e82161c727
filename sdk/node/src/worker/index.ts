// The side of a warm worker. It needs nothing but Node.

export { ChildFailed } from "../errors";
export { serve, type ServeOptions } from "./serve";
export { InvalidInput, PermanentError, Retry } from "./failures";
export { type Call, call, type Fork, fork } from "./fork";
export type { Task } from "./task";
