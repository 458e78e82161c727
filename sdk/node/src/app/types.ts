// What an app takes and gives. Durations are in milliseconds.

import type { CallOptions, ClientOptions, DeadlineOptions, Task, TaskOptions } from "../types";
import type { Call, Fork, Then } from "../worker/fork";

export interface AppOptions extends ClientOptions {
  address?: string | string[];
  /** How many tasks one worker process runs at once; 1 by default. */
  concurrency?: number;
}

export interface SchemaIssue {
  readonly message: string;
  readonly path?: readonly (PropertyKey | { readonly key: PropertyKey })[] | undefined;
}

export type Validated<Output> =
  | { readonly value: Output; readonly issues?: undefined }
  | { readonly issues: readonly SchemaIssue[] };

/** Any Standard Schema, such as Zod's. If it is also a Standard JSON Schema, the server shows that. */
export interface Schema<Input = unknown, Output = Input> {
  readonly "~standard": {
    readonly validate: (value: unknown) => Validated<Output> | Promise<Validated<Output>>;
    readonly types?: { readonly input: Input; readonly output: Output } | undefined;
    readonly jsonSchema?: {
      readonly input: (options: { readonly target: "draft-2020-12" }) => object;
    };
  };
}

/** What `app.task` takes. The server's configuration prevails over these. */
export interface Settings {
  description?: string;
  /** It checks and describes the output, as JSON has it. */
  output?: Schema;
  timeout?: number;
  maxAttempts?: number;
  initialBackoff?: number;
  maxBackoff?: number;
  /** So many failures in a row open it. */
  breaker?: number;
  probeEvery?: number;
  redeliver?: boolean;
  onEnd?: string;
  batchWait?: number;
  cron?: string;
  timeZone?: string;
  every?: number;
}

/** A value after it has passed through JSON. */
export type AsJson<T> = unknown extends T
  ? T
  : T extends Uint8Array
    ? string
    : T extends { toJSON(): infer Json }
      ? Json
      : T extends ReadonlyMap<string, infer Value>
        ? Record<string, AsJson<Value>>
        : T extends ReadonlySet<infer Value>
          ? AsJson<Value>[]
          : T extends bigint
            ? number
            : T extends object
              ? { [Key in keyof T]: AsJson<T[Key]> }
              : T;

/** What a caller gets from a function that returns `T`. A generator's values make a list. */
export type ResultOf<T> =
  Awaited<T> extends Generator<infer Value> | AsyncGenerator<infer Value>
    ? AsJson<Value>[]
    : [Awaited<T>] extends [void]
      ? null
      : Settled<Awaited<T>>;

type Settled<T> = unknown extends T ? T : T extends Fork<infer Result> ? AsJson<Result> : AsJson<T>;

/** A task that goes on without its caller. */
export interface Handle<Result> {
  readonly id: string;
  /** Throws `TaskFailed`, or `DeadlineExceeded`. Giving up cancels nothing. */
  result(options?: DeadlineOptions): Promise<Result>;
  status(options?: CallOptions): Promise<Task>;
  /** Resolves once the task has ended. */
  cancel(options?: CallOptions): Promise<Task>;
}

/** An input that does not fit the function's schema is a TypeError, and makes no task. */
export interface Caller<Input, Result> {
  /** Gives the result, or throws `TaskFailed` or `Refused`. */
  run(input: Input): Promise<Result>;
  /** Resolves once the task is stored. */
  start(input: Input): Promise<Handle<Result>>;
  /** Results in order. A failure cancels the rest. */
  map(
    inputs: Iterable<Input> | AsyncIterable<Input>,
    options?: { window?: number },
  ): AsyncGenerator<Result>;
  /** A task for `fork`. */
  call(input: Input): Call<Result>;
  /** For a fork's `then`, if the function's only parameter is for the children's results. */
  call(...none: Input extends readonly unknown[] ? [] : [never]): Then<Input, Result>;
  /** For a task of this function that any process has started. */
  handle(taskId: string): Handle<Result>;
  /** The same function, with these options for its tasks. */
  options(options: TaskOptions): Caller<Input, Result>;
}

/** A function that takes the results of a fork's children, and then its own input. */
export interface ThenCaller<Results, Input, Result> {
  /** For a fork's `then`. */
  call(input: Input): Then<Results, Result>;
  options(options: TaskOptions): ThenCaller<Results, Input, Result>;
}
