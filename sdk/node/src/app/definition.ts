// One function of an app: what it declares, and how its worker calls it.

import type { TaskOptions } from "../types";
import { BatchPrinter } from "../worker/current";
import { InvalidInput, isError, PermanentError } from "../worker/failures";
import { ForkLine, ForkRequest, InvalidCall, requestFields, withoutFork } from "../worker/fork";
import { jsonOf } from "../worker/output";
import { currentPrinter } from "../worker/printing";
import type { ChildResult } from "../worker/requests";
import { batchOutputs, hasChunks } from "../worker/runner";
import type { HeldTask } from "../worker/task";
import { isForm, type JsonSchema, readForm } from "./forms";
import { encodeOutput, parseJson, valueOf } from "./json";
import { jsonSchemaOf, validate } from "./schemas";
import type { Schema, Settings } from "./types";

export type AllSettings = Settings & { input?: Schema; results?: Schema; batch?: number };

const duration = (milliseconds?: number): string | undefined =>
  milliseconds === undefined ? undefined : `${milliseconds.toFixed(3)}ms`;

/** Undefined unless it has some value, since even an empty section turns its feature on. */
const section = (keys: object): object | undefined =>
  Object.values(keys).some((value) => value !== undefined) ? keys : undefined;

export class Definition {
  readonly #inputSchema?: JsonSchema;
  readonly #inputName: string;

  constructor(
    readonly name: string,
    readonly settings: AllSettings,
    private readonly code: (...values: unknown[]) => unknown,
  ) {
    this.#inputSchema = jsonSchemaOf(settings.input);
    this.#inputName = settings.batch ? "the item" : "the payload";
  }

  declaration(): object {
    const { settings } = this;
    return {
      name: this.name,
      description: settings.description,
      input_schema: this.#inputSchema,
      output_schema: jsonSchemaOf(settings.output),
      timeout: duration(settings.timeout),
      retry: section({
        max_attempts: settings.maxAttempts,
        initial_backoff: duration(settings.initialBackoff),
        max_backoff: duration(settings.maxBackoff),
      }),
      breaker: section({ failures: settings.breaker, probe_every: duration(settings.probeEvery) }),
      redeliver: settings.redeliver,
      on_end: settings.onEnd,
      batch: section({ size: settings.batch, wait: duration(settings.batchWait) }),
    };
  }

  schedule(): object | undefined {
    const { cron, timeZone, every } = this.settings;
    const times = section({ cron, time_zone: timeZone, every: duration(every) });
    return times && { name: this.name, handler: this.name, ...times };
  }

  /** For a caller. */
  async payloadOf(input: unknown): Promise<string> {
    const payload = this.#encodeInput(input);
    await this.#checkInput(payload);
    return payload;
  }

  /** For a fork. */
  callOf(input: unknown, options: TaskOptions): ForkRequest {
    const refuse = (error: unknown): never => {
      throw new InvalidCall(`${this.name}.call: ${(error as Error).message}`);
    };
    let payload: string, checked: unknown;
    try {
      checked = this.#checkInput((payload = this.#encodeInput(input)));
    } catch (error) {
      return refuse(error);
    }
    const pending = checked instanceof Promise ? checked.catch(refuse) : undefined;
    return new ForkRequest(requestFields(this.name, payload, options), pending);
  }

  /** Gives the output, its chunks or a fork. */
  async serve(task: HeldTask): Promise<unknown> {
    const input = await this.#read(task);
    const { childResults } = task;
    if (!childResults && this.settings.results)
      throw new InvalidInput(`${this.name} takes the results of a fork, so it runs only as then`);
    const result = await (childResults
      ? this.code(await this.#readResults(childResults), input)
      : this.code(input));
    return hasChunks(result) ? this.#stream(result) : this.#encode(result);
  }

  /** Gives each task's output or error. A task with an invalid item fails alone. */
  async serveBatch(tasks: HeldTask[]): Promise<unknown[]> {
    const read = await Promise.allSettled(tasks.map((task) => this.#read(task)));
    const valid = tasks.filter((_, index) => read[index]!.status === "fulfilled");
    const items = read.filter((each) => each.status === "fulfilled").map((each) => each.value);
    const results = currentPrinter.run(new BatchPrinter(valid), async () =>
      batchOutputs(valid.length > 0 ? await this.code(items) : [], valid.length),
    );
    await Promise.allSettled([results]);
    let next = 0;
    return read.map((each) => {
      if (each.status === "rejected") return each.reason as unknown;
      const index = next++;
      return results.then(async (list) => this.#encode(await list[index]));
    });
  }

  #encodeInput(input: unknown): string {
    return jsonOf(input === undefined ? {} : input, { name: this.#inputName, bytesAsBase64: true });
  }

  #checkInput(payload: string): unknown {
    const { input } = this.settings;
    return input && validate(input, JSON.parse(payload), this.#inputName, TypeError);
  }

  #readResults(results: ChildResult[]): unknown {
    return validate(this.settings.results, results.map(valueOf), "the results", InvalidInput);
  }

  async #read({ payload, contentType }: HeldTask): Promise<unknown> {
    const { input, batch } = this.settings;
    const value = isForm(contentType)
      ? await readForm(payload, contentType, this.#inputSchema, Boolean(batch))
      : parseJson(payload, "the payload", "{}");
    return validate(input, value, this.#inputName, InvalidInput);
  }

  async #encode(result: unknown): Promise<string | ForkLine> {
    if (isError(result)) throw result;
    return result instanceof ForkLine ? result : this.#check(encodeOutput(result));
  }

  async #check(json: string): Promise<string> {
    const { output } = this.settings;
    if (output) await validate(output, JSON.parse(json), "the return value", PermanentError);
    return json;
  }

  /** What a generator yields reaches watchers at once, and makes up one JSON list. */
  async *#stream(values: AsyncIterable<unknown>): AsyncGenerator<string> {
    const kept: string[] = []; // Only for a schema, which takes the whole list.
    let before = "[";
    for await (const value of withoutFork(values)) {
      const json = encodeOutput(value);
      if (this.settings.output) kept.push(json);
      yield `${before}${json}\n`;
      before = ",";
    }
    await this.#check(`[${kept.join()}]`);
    yield before === "," ? "]" : "[]";
  }
}
