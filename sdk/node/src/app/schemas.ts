// Checks values with a Standard Schema.

import type { JsonSchema } from "./forms";
import type { Schema, SchemaIssue, Validated } from "./types";

export function jsonSchemaOf(schema?: Schema): JsonSchema | undefined {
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

/** Each of 100,000 results may have an issue. */
const MOST_ISSUES_SHOWN = 20;

/**
 * Gives the parsed value, or throws a `Fault` that calls the value `whole`. It gives a promise only
 * if the schema does.
 */
export function validate(
  schema: Schema | undefined,
  value: unknown,
  whole: string,
  Fault: new (message: string) => Error,
): unknown {
  if (!schema) return value;
  const conclude = (result: Validated<unknown>): unknown => {
    if (!result.issues) return result.value;
    const shown = result.issues.slice(0, MOST_ISSUES_SHOWN);
    throw new Fault(shown.map((issue) => explain(issue, whole)).join("; "));
  };
  const result = schema["~standard"].validate(value);
  return result instanceof Promise ? result.then(conclude) : conclude(result);
}
