// A set of functions that one worker program serves.

import { Client } from "../client";
import { callerOf } from "./caller";
import { type AllSettings, Definition } from "./definition";
import { type AppClient, inlineClientOf, knownApps } from "./inline";
import { SERVED, ServedApp } from "./served_app";
import type { AppOptions, Caller, ResultOf, Schema, Settings, ThenCaller } from "./types";

const NAME = /^\w[\w.-]{0,62}$/;
const SETTINGS = [
  ...["input", "results", "output", "description", "timeout"],
  ...["maxAttempts", "initialBackoff", "maxBackoff"],
  ...[
    "breaker",
    "probeEvery",
    "redeliver",
    "onEnd",
    "batch",
    "batchWait",
    "cron",
    "timeZone",
    "every",
  ],
];

type Single = Settings & { batch?: undefined; results?: undefined };
type Joining<Results, Parsed> = Settings & { results: Schema<Results, Parsed> };
type Batched = Settings & { batch: number };
type Outputs = unknown[] | Promise<unknown[]>;
/** The result of one task of a batch, whose list may also hold errors. */
type ItemOf<T extends Outputs> = ResultOf<Exclude<Awaited<Awaited<T>[number]>, Error>>;

/** It connects at the first call. */
export class App {
  readonly [SERVED]: ServedApp;
  readonly #options: AppOptions;
  #client?: Client;

  constructor(options: AppOptions = {}) {
    this[SERVED] = new ServedApp(options.concurrency ?? 1);
    this.#options = options;
    knownApps.add(this[SERVED]);
  }

  /**
   * Makes a function a handler. With `batch` it takes an array of up to so many inputs. Calling what
   * this returns is a plain call, here and now.
   *
   * As a fork's `then`, the function gets the children's results, and its input after them.
   */
  task<Input, Parsed, T extends Outputs>(
    name: string,
    settings: Batched & { input: Schema<Input, Parsed> },
    code: (items: Parsed[]) => T,
  ): ((items: Parsed[]) => T) & Caller<Input, ItemOf<T>>;
  task<Input, T extends Outputs>(
    name: string,
    settings: Batched & { input?: undefined },
    code: (items: Input[]) => T,
  ): ((items: Input[]) => T) & Caller<Input, ItemOf<T>>;
  task<Input, Parsed, T>(
    name: string,
    settings: Single & { input: Schema<Input, Parsed> },
    code: (input: Parsed) => T,
  ): ((input: Parsed) => T) & Caller<Input, ResultOf<T>>;
  task<T, Input = void>(
    name: string,
    settings: Single & { input?: undefined },
    code: (input: Input) => T,
  ): ((input: Input) => T) & Caller<Input, ResultOf<T>>;
  task<T, Input = void>(
    name: string,
    code: (input: Input) => T,
  ): ((input: Input) => T) & Caller<Input, ResultOf<T>>;
  task<Results, Checked, Input, Parsed, T>(
    name: string,
    settings: Joining<Results, Checked> & { input: Schema<Input, Parsed> },
    code: (results: Checked, input: Parsed) => T,
  ): ((results: Checked, input: Parsed) => T) & ThenCaller<Results, Input, ResultOf<T>>;
  task<Results, Checked, T, Input = void>(
    name: string,
    settings: Joining<Results, Checked> & { input?: undefined },
    code: (results: Checked, input: Input) => T,
  ): ((results: Checked, input: Input) => T) & ThenCaller<Results, Input, ResultOf<T>>;
  task<Results, Input, T>(
    name: string,
    ...rest: [
      ...settings: [] | [Single & { input?: Schema<Input, unknown> }],
      code: (results: Results, input: Input) => T,
    ]
  ): ((results: Results, input: Input) => T) & ThenCaller<Results, Input, ResultOf<T>>;
  task(name: string, ...rest: unknown[]): unknown {
    const code = rest.at(-1) as (...values: unknown[]) => unknown;
    const settings = (rest.length > 1 ? rest[0] : {}) as AllSettings;
    const { definitions } = this[SERVED];
    if (typeof code !== "function" || typeof name !== "string")
      throw new TypeError("app.task takes a name, optional settings and a function");
    if (!NAME.test(name))
      throw new TypeError(
        `"${name}" is not a handler's name; use up to 63 letters, digits, _, . or -`,
      );
    if (definitions.has(name)) throw new TypeError(`the app has a function named ${name} already`);
    const unknown = Object.keys(settings).find((key) => !SETTINGS.includes(key));
    if (unknown)
      throw new TypeError(`app.task has no setting ${unknown}; it has ${SETTINGS.join(", ")}`);
    if (settings.batch && settings.results)
      throw new TypeError(`${name} has batch, so it cannot take the results of a fork`);

    const definition = new Definition(name, settings, code);
    definitions.set(name, definition);
    const caller = callerOf(definition, () => this.#currentClient(), {
      contentType: "application/json",
    });
    return Object.assign((...values: unknown[]) => code(...values), caller);
  }

  /** Each worker calls it once, before it takes a task. Its result is a task's `context`. */
  setup(code: () => unknown): void {
    if (this[SERVED].setup) throw new TypeError("the app has a set-up function already");
    this[SERVED].setup = code;
  }

  /** As `Client.close`. */
  async close(): Promise<void> {
    await this.#client?.close();
  }

  #currentClient(): AppClient {
    return (
      inlineClientOf(this[SERVED]) ??
      (this.#client ??= new Client(this.#options.address, this.#options))
    );
  }
}
