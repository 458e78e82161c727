// The side of a warm worker. It needs nothing but Node.

export { serve, type ServeOptions } from "./serve";
export { InvalidInput, PermanentError, Retry } from "./failures";
export type { Task } from "./task";
