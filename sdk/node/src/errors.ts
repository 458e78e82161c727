import type { Task } from "./types";

/** `reason` is a fixed word, such as POOL_FULL. `taskId` is empty if no task is known. */
export class ThreadmillError extends Error {
  constructor(
    readonly reason: string,
    message: string,
    public taskId = "",
  ) {
    super(`${message} (${reason})`);
    this.name = new.target.name;
  }
}

/** The server would not do it. */
export class Refused extends ThreadmillError {}

/** No server answered. With the reason CONNECTION_LOST, the task may or may not have run. */
export class Disconnected extends ThreadmillError {}

/** The server took no part of a call, as when it ends an old connection. A repeat is safe. */
export class CallNotTaken extends Disconnected {
  override name = "Disconnected";
}

/** The `deadline` of `start` or `result` passed. That cancels no task. */
export class DeadlineExceeded extends ThreadmillError {}

/** A retry began the output again, after `stream` had given some. */
export class OutputRestarted extends ThreadmillError {}

/** How JSON has a `ChildFailed`. */
export interface ChildFailure {
  id: string;
  error: string;
  reason: string;
  /** In upper case, as in "TIMED_OUT". */
  state: string;
}

/**
 * It is not thrown. It is the result of a child that ended in any state but succeeded, in a fork
 * with `onFailure: "continue"`.
 */
export class ChildFailed extends ThreadmillError {
  /** As in `Task`. */
  readonly state: string;
  readonly #failure: ChildFailure;

  constructor(failure: ChildFailure) {
    super(failure.reason, failure.error, failure.id);
    this.state = failure.state.toLowerCase();
    this.#failure = failure;
  }

  toJSON(): ChildFailure {
    return this.#failure;
  }
}

const SHOWN_LOG_BYTES = 4096;

/** The task ended in any state but succeeded. Its `stack` ends with the remote one, from the log. */
export class TaskFailed extends ThreadmillError {
  /** The name of the error that its function threw, or empty. */
  readonly typeName: string;

  constructor(readonly task: Task) {
    const { reason = "", message = "" } = task.failure ?? {};
    super(reason, `task ${task.id} ${task.state}: ${message}`, task.id);
    this.typeName = (reason === "WORKER_ERROR" && /^([\w.$]+)(?::|$)/.exec(message)?.[1]) || "";
    const log = String(task.log.subarray(-SHOWN_LOG_BYTES)).trimEnd();
    if (log) this.stack += `\nThe task's log:\n${log}`;
  }
}
