// The fields of a form for a function's arguments, from their JSON Schema.

import { isJson } from "./content";

interface Schema {
  $ref?: string;
  $defs?: Record<string, Schema>;
  type?: string | string[];
  anyOf?: Schema[];
  enum?: unknown[];
  properties?: Record<string, Schema>;
  required?: string[];
  default?: unknown;
  description?: string;
  format?: string;
  contentEncoding?: string;
}

export interface Argument {
  name: string;
  /** What is typed for `text` is the value. For any other kind but `file` it is JSON. */
  kind: "text" | "number" | "choice" | "file" | "json";
  /** Each is JSON. */
  choices: string[];
  isRequired: boolean;
  hint: string;
}

export type Values = Record<string, string | File | undefined>;

/** Follows a reference, and reads "T or null" as T. */
function resolved(schema: Schema, root: Schema): Schema {
  const others = schema.anyOf?.filter(({ type }) => type !== "null");
  const only = (others?.length === 1 && others[0]) || schema;
  return { ...root.$defs?.[only.$ref?.replace("#/$defs/", "") ?? ""], ...only, ...schema };
}

function kindOf(schema: Schema): Argument["kind"] {
  if (schema.enum || schema.type === "boolean") return "choice";
  if (schema.type === "string") return schema.contentEncoding === "base64" ? "file" : "text";
  return schema.type === "number" || schema.type === "integer" ? "number" : "json";
}

function hintOf(schema: Schema): string {
  return [
    schema.description,
    kindOf(schema) === "json" ? `JSON ${String(schema.type ?? "value")}` : schema.format,
    schema.default !== undefined && `by default ${JSON.stringify(schema.default)}`,
  ]
    .filter(Boolean)
    .join("; ");
}

/** Nothing unless the schema is that of an object with named properties. */
export function argumentsOf(inputSchema: string): Argument[] | undefined {
  const root = (JSON.parse(inputSchema || "{}") ?? {}) as Schema;
  const { properties, required } = resolved(root, root);
  if (!properties) return undefined;
  return Object.entries(properties).map(([name, given]) => {
    const schema = resolved(given, root);
    return {
      name,
      kind: kindOf(schema),
      choices: (schema.enum ?? [true, false]).map((choice) => JSON.stringify(choice)),
      isRequired: required?.includes(name) ?? false,
      hint: hintOf(schema),
    };
  });
}

/** The arguments that are sent. One that is empty is left out, unless it is a text that is needed. */
export const givenArguments = (all: Argument[], values: Values): [Argument, string | File][] =>
  all
    .filter(({ name, kind, isRequired }) => values[name] || (isRequired && kind === "text"))
    .map((argument) => [argument, values[argument.name] ?? ""]);

/** The first argument whose text should be JSON, and is not. */
export const findUnreadable = (all: Argument[], values: Values): Argument | undefined =>
  givenArguments(all, values).find(
    ([{ kind }, value]) => kind !== "text" && typeof value === "string" && !isJson(value),
  )?.[0];
