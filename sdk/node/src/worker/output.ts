// Turns what a function returns or yields into bytes.

import { types } from "node:util";

/** Writes the digits as they are. TypeScript's library lacks this function of Node 22. */
const { rawJSON } = JSON as unknown as { rawJSON: (text: string) => unknown };

/** Binary values are their bytes, text is UTF-8, `undefined` is empty, and all else is JSON. */
export async function bytesOf(value: unknown): Promise<Buffer> {
  if (value === undefined) return Buffer.alloc(0);
  if (typeof value === "string") return Buffer.from(value);
  if (ArrayBuffer.isView(value))
    return Buffer.from(value.buffer, value.byteOffset, value.byteLength);
  if (types.isAnyArrayBuffer(value)) return Buffer.from(value);
  if (value instanceof Blob) return Buffer.from(await value.arrayBuffer());
  return Buffer.from(jsonOf(value));
}

/**
 * Like `JSON.stringify`, but it converts or refuses each value that would lose its content. An error
 * calls the whole value `name`. With `bytesAsBase64`, a `Uint8Array` is not a list of numbers.
 */
export function jsonOf(output: unknown, { name = "output", bytesAsBase64 = false } = {}): string {
  const ancestors: { key: string; value: unknown }[] = [];
  return JSON.stringify(output, function (this: Record<string, unknown>, key, given: unknown) {
    while (ancestors.length > 0 && ancestors.at(-1)!.value !== this) ancestors.pop();
    const own = this[key];
    if (bytesAsBase64 && types.isUint8Array(own)) return Buffer.from(own).toString("base64");
    const plain = types.isBoxedPrimitive(given) ? given.valueOf() : given;
    // `given` is what `toJSON` returned, which for an invalid date is null.
    const loss = given === null && types.isDate(own) ? "an invalid Date" : lossIn(plain);
    if (loss) {
      const keys = [...ancestors, { key }].slice(1).map((step) => `[${JSON.stringify(step.key)}]`);
      throw new TypeError(`${name}${keys.join("")} is ${loss}, which JSON cannot hold`);
    }
    const value = converted(plain);
    if (typeof value === "object") ancestors.push({ key, value });
    return value;
  });
}

function converted(value: unknown): unknown {
  if (typeof value === "bigint") return rawJSON(String(value));
  if (typeof value !== "object" || value === null || Array.isArray(value)) return value;
  if (types.isMap(value)) return Object.fromEntries(value as Map<string, unknown>);
  return types.isSet(value) || types.isTypedArray(value) ? [...value] : value;
}

/** Names a value that has no faithful form in JSON. It does not look at the value's members. */
function lossIn(value: unknown): string | undefined {
  if (typeof value === "number") return Number.isFinite(value) ? undefined : String(value);
  if (typeof value === "function" || typeof value === "symbol") return `a ${typeof value}`;
  if (typeof value !== "object" || value === null || Array.isArray(value)) return undefined;
  if (isPlain(value) || types.isSet(value) || types.isTypedArray(value)) return undefined;
  if (types.isMap(value)) {
    const hasTextKeys = [...value.keys()].every((key) => typeof key === "string");
    return hasTextKeys ? undefined : "a Map with a key that is not a string";
  }
  // JSON sees only enumerable properties, so it would write a RegExp or a Promise as `{}`.
  const isOpaque = value instanceof Error || Object.keys(value).length === 0;
  return isOpaque ? `an instance of ${value.constructor.name}` : undefined;
}

/** Whether it is an object literal, of this realm or another, or has no prototype. */
function isPlain(value: object): boolean {
  const prototype: unknown = Object.getPrototypeOf(value);
  return prototype === null || Object.getPrototypeOf(prototype) === null;
}
