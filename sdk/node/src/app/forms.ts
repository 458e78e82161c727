// Reads a multipart/form-data payload as the JSON that it stands for.

import { InvalidInput } from "../worker/failures";

export interface JsonSchema {
  type?: string | string[];
  anyOf?: JsonSchema[];
  items?: JsonSchema;
  properties?: Record<string, JsonSchema>;
  contentEncoding?: string;
}

type Part = string | File;

export const isForm = (contentType: string): boolean => /^multipart\/form-data/i.test(contentType);

/** The schema itself, or the member of its union, that allows that type. */
const choiceOf = (schema: JsonSchema | undefined, type: string): JsonSchema | undefined =>
  [schema ?? {}, ...(schema?.anyOf ?? [])].find((each) => [each.type].flat().includes(type));

/** Bytes become base64, as in JSON. Without a schema, a file is bytes and a field is text. */
async function valueOf(part: Part, schema?: JsonSchema): Promise<unknown> {
  const content = Buffer.from(typeof part === "string" ? part : await part.bytes());
  const text = choiceOf(schema, "string");
  if (schema ? text?.contentEncoding : typeof part !== "string") return content.toString("base64");
  if (text || !schema) return String(content);
  try {
    return JSON.parse(String(content));
  } catch {
    return String(content); // The schema then says what it expected.
  }
}

async function argumentOf(parts: Part[], schema?: JsonSchema): Promise<unknown> {
  const list = choiceOf(schema, "array");
  if (parts.length === 1) {
    const value = await valueOf(parts[0]!, schema);
    if (!list || Array.isArray(value)) return value;
  }
  return Promise.all(parts.map((part) => valueOf(part, list?.items)));
}

/** With `isItem`, a form's only part is the whole value. */
export async function readForm(
  payload: Buffer,
  contentType: string,
  schema: JsonSchema | undefined,
  isItem: boolean,
): Promise<unknown> {
  const body = new Response(new Uint8Array(payload), { headers: { "Content-Type": contentType } });
  const form = await body.formData().catch(() => {
    throw new InvalidInput("the payload is not a whole multipart form with that boundary");
  });
  // A browser sends an empty file with no name if none was chosen.
  const given = [...form].filter(([, part]) => typeof part === "string" || part.name || part.size);
  const byName = new Map<string, Part[]>();
  for (const [name, part] of given) byName.set(name, [...(byName.get(name) ?? []), part]);
  if (isItem && byName.size === 1 && !schema?.properties)
    return argumentOf([...byName.values()][0]!, schema);
  const entries = [...byName].map(
    async ([name, parts]) => [name, await argumentOf(parts, schema?.properties?.[name])] as const,
  );
  return Object.fromEntries(await Promise.all(entries));
}
