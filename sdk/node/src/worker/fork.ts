// What a function returns to end its attempt with child tasks.

import { inspect } from "node:util";
import type { ChildFailed } from "../errors";
import type { ChildOptions, Payload, TaskOptions } from "../types";
import { PermanentError } from "./failures";

/** A key that only the type checker sees. */
declare const TYPES: unique symbol;

/** Another attempt would make the same mistake, so there is none. */
export class InvalidCall extends PermanentError {
  override name = "InvalidCall";
}

/** A call that lacks its first argument, which the results of a fork's children will be. */
export interface Then<Results, Result> {
  readonly [TYPES]: { takes: (results: Results) => void; gives: Result };
}

/** A task for `fork` to make. */
export interface Call<Result> {
  readonly [TYPES]: { isWhole: true; gives: Result };
}

/** Return it from a task. `Result` is what the task's caller gets. */
export interface Fork<Result = unknown> {
  readonly [TYPES]: { forksTo: Result };
}

/** What a `Call` and a `Then` are. `check` is that of a schema which answers with a promise. */
export class ForkRequest {
  constructor(
    readonly fields: object,
    readonly check?: Promise<unknown>,
  ) {
    check?.catch(() => {}); // Nothing awaits it unless the fork is returned.
  }
}

/** What a `Fork` is. */
export class ForkLine {
  constructor(
    private readonly tasks: ForkRequest[],
    private readonly last: ForkRequest | undefined,
    private readonly onFailure: string,
  ) {}

  /** The fields of the final line, once every call has passed its check. */
  async line(): Promise<object> {
    for (const each of [...this.tasks, this.last]) if (each?.check) await each.check;
    const tasks = this.tasks.map((each) => each.fields);
    return { fork: { tasks, then: this.last?.fields, on_failure: this.onFailure } };
  }

  /** So that a fork which is yielded, or is inside another value, does not pass for output. */
  toJSON(): never {
    throw new TypeError("a fork must be all that a function returns");
  }
}

const CHILD_OPTIONS = [
  ...["params", "contentType", "key", "priority"],
  ...["timeout", "queueTimeout", "delay"],
];

function seconds(milliseconds?: number): number | undefined {
  if (milliseconds === undefined) return undefined;
  if (Number.isFinite(milliseconds)) return milliseconds / 1000;
  throw new InvalidCall(`a duration must be milliseconds, not ${inspect(milliseconds)}`);
}

export function requestFields(handler: string, payload: Payload, options: TaskOptions): object {
  for (const name in options)
    if (!CHILD_OPTIONS.includes(name) && options[name as keyof TaskOptions] !== undefined)
      throw new InvalidCall(`a call of ${handler} in a fork cannot have the option ${name}`);
  return {
    handler,
    payload: Buffer.from(payload).toString("base64"),
    params: options.params && { ...options.params },
    content_type: options.contentType,
    key: options.key,
    priority: options.priority,
    timeout: seconds(options.timeout),
    queue_timeout: seconds(options.queueTimeout),
    delay: seconds(options.delay),
  };
}

/** A call of any handler by its name, such as a command. An app's function has `.call`. */
export function call<Result = Buffer>(
  handler: string,
  payload?: Payload,
  options?: ChildOptions,
): Call<NoInfer<Result>> & Then<unknown, NoInfer<Result>>;
export function call(handler: string, payload: Payload = "", options: ChildOptions = {}): unknown {
  if (typeof handler !== "string")
    throw new InvalidCall(`call takes a handler's name, not ${inspect(handler)}`);
  if (typeof payload !== "string" && !(payload instanceof Uint8Array))
    throw new InvalidCall(`the payload for ${handler} must be bytes or text`);
  return new ForkRequest(requestFields(handler, payload, options));
}

function checked(value: unknown, role: string): ForkRequest {
  if (value instanceof ForkRequest) return value;
  const shown = inspect(value, { depth: 0, maxStringLength: 100, maxArrayLength: 3 });
  throw new InvalidCall(`${role} of a fork must come from .call(...) or call(...), not ${shown}`);
}

type Calls = Iterable<Call<unknown>> | [];
type ResultOfCall<Each> = Each extends Call<infer Result> ? Result : never;
/** A tuple of calls gives a tuple of results. */
type ResultsOf<All extends Calls, Failure = never> = All extends readonly unknown[]
  ? { -readonly [Index in keyof All]: ResultOfCall<All[Index]> | Failure }
  : (ResultOfCall<All extends Iterable<infer Each> ? Each : never> | Failure)[];

/**
 * The server makes a child for each call, and runs `then` once they have all ended. The task's
 * result is that of `then`, or without one the list of the children's.
 *
 * With "cancel", a child that fails cancels the others and fails the task. With "continue", that
 * child's result is a `ChildFailed`.
 */
export function fork<All extends Calls>(
  calls: All,
  options?: { then?: undefined; onFailure?: "cancel" },
): Fork<ResultsOf<All>>;
export function fork<All extends Calls>(
  calls: All,
  options: { then?: undefined; onFailure: "cancel" | "continue" },
): Fork<ResultsOf<All, ChildFailed>>;
export function fork<All extends Calls, Result>(
  calls: All,
  options: { then: Then<NoInfer<ResultsOf<All>>, Result>; onFailure?: "cancel" },
): Fork<Result>;
export function fork<All extends Calls, Result>(
  calls: All,
  options: {
    then: Then<NoInfer<ResultsOf<All, ChildFailed>>, Result>;
    onFailure: "cancel" | "continue";
  },
): Fork<Result>;
export function fork(calls: Calls, options: { then?: unknown; onFailure?: string } = {}): unknown {
  const { then, onFailure = "cancel", ...rest } = options;
  const [unknown] = Object.keys(rest);
  if (unknown) throw new InvalidCall(`fork has no option ${unknown}; it has then and onFailure`);
  if (onFailure !== "cancel" && onFailure !== "continue")
    throw new InvalidCall(`onFailure must be "cancel" or "continue", not ${inspect(onFailure)}`);
  if (!(Symbol.iterator in Object(calls))) throw new InvalidCall("fork takes a list of calls");
  const tasks = Array.from(calls, (each) => checked(each, "each child"));
  return new ForkLine(tasks, then === undefined ? then : checked(then, "then"), onFailure);
}

/** The same values. A loop alone would silently drop a fork that a generator returns. */
export async function* withoutFork(values: AsyncIterable<unknown, unknown>): AsyncGenerator {
  if ((yield* values) instanceof ForkLine)
    throw new PermanentError("a generator cannot fork, since its output has begun");
}
