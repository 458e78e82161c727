// The side of a warm worker. It needs nothing but Node.

export { serve, type ServeOptions } from "./serve";
export { PermanentError, type Task } from "./task";
