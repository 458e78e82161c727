// The JSON that an app's functions take and give.

import { ChildFailed } from "../errors";
import { InvalidInput, PermanentError } from "../worker/failures";
import { jsonOf } from "../worker/output";
import type { ChildResult } from "../worker/requests";

const UTF8 = new TextDecoder("utf-8", { fatal: true });

export function encodeOutput(value: unknown): string {
  try {
    return jsonOf(value ?? null, { name: "the return value", bytesAsBase64: true });
  } catch (error) {
    throw new PermanentError((error as Error).message);
  }
}

export function parseJson(bytes: Buffer, name: string, ifEmpty = ""): unknown {
  try {
    return JSON.parse(UTF8.decode(bytes).trim() || ifEmpty);
  } catch (error) {
    throw new InvalidInput(`${name} is not valid JSON: ${(error as Error).message}`);
  }
}

/** What `then` gets for one child. */
export function valueOf(result: ChildResult): unknown {
  if ("error" in result) return new ChildFailed(result);
  const output = Buffer.from(result.output, "base64");
  return result.raw ? output : parseJson(output, `the result of child ${result.id}`);
}
