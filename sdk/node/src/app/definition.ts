// One function of an app: what it declares, and how its worker calls it.

import { BatchPrinter } from "../worker/current";
import { InvalidInput, isError, PermanentError } from "../worker/failures";
import { jsonOf } from "../worker/output";
import { currentPrinter } from "../worker/printing";
import { batchOutputs, hasChunks } from "../worker/runner";
import type { HeldTask } from "../worker/task";
import { isForm, type JsonSchema, readForm } from "./forms";
import type { Schema, SchemaIssue, Settings } from "./types";

export type AllSettings = Settings & { input?: Schema; batch?: number };

const duration = (milliseconds?: number): string | undefined =>
  milliseconds === undefined ? undefined : `${milliseconds.toFixed(3)}ms`;

/** Undefined unless it has some value, since even an empty section turns its feature on. */
const section = (keys: object): object | undefined =>
  Object.values(keys).some((value) => value !== undefined) ? keys : undefined;

function jsonSchemaOf(schema?: Schema): JsonSchema | undefined {
  try {
    return schema?.["~standard"].jsonSchema?.input({ target: "draft-2020-12" });
  } catch {
    return undefined; // JSON Schema cannot describe every type that a library can check.
  }
}

function explain({ message, path = [] }: SchemaIssue, whole: string): string {
  const place = path.map((step) => String(typeof step === "object" ? step.key : step)).join(".");
  if (!place) return `${whole}: ${message}`;
  return `${whole === "the payload" ? "argument" : `${whole} at`} \`${place}\`: ${message}`;
}

async function validate(
  schema: Schema | undefined,
  value: unknown,
  whole: string,
  Fault: new (message: string) => Error,
): Promise<unknown> {
  if (!schema) return value;
  const result = await schema["~standard"].validate(value);
  if (!result.issues) return result.value;
  throw new Fault(result.issues.map((issue) => explain(issue, whole)).join("; "));
}

function encodeOutput(value: unknown): string {
  try {
    return jsonOf(value ?? null, { name: "the return value", bytesAsBase64: true });
  } catch (error) {
    throw new PermanentError((error as Error).message);
  }
}

export class Definition {
  readonly #inputSchema?: JsonSchema;
  readonly #inputName: string;

  constructor(
    readonly name: string,
    readonly settings: AllSettings,
    private readonly code: (input: unknown) => unknown,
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
    const payload = jsonOf(input === undefined ? {} : input, {
      name: this.#inputName,
      bytesAsBase64: true,
    });
    const { input: schema } = this.settings;
    if (schema) await validate(schema, JSON.parse(payload), this.#inputName, TypeError);
    return payload;
  }

  /** Gives the output, or its chunks. */
  async serve(task: HeldTask): Promise<unknown> {
    const result = await this.code(await this.#read(task));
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

  async #read({ payload, contentType }: HeldTask): Promise<unknown> {
    const { input, batch } = this.settings;
    const value = isForm(contentType)
      ? await readForm(payload, contentType, this.#inputSchema, Boolean(batch))
      : parsePayload(payload);
    return validate(input, value, this.#inputName, InvalidInput);
  }

  async #encode(result: unknown): Promise<string> {
    if (isError(result)) throw result;
    return this.#check(encodeOutput(result));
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
    for await (const value of values) {
      const json = encodeOutput(value);
      if (this.settings.output) kept.push(json);
      yield `${before}${json}\n`;
      before = ",";
    }
    await this.#check(`[${kept.join()}]`);
    yield before === "," ? "]" : "[]";
  }
}

function parsePayload(payload: Buffer): unknown {
  try {
    return JSON.parse(new TextDecoder("utf-8", { fatal: true }).decode(payload).trim() || "{}");
  } catch (error) {
    throw new InvalidInput(`the payload is not valid JSON: ${(error as Error).message}`);
  }
}
