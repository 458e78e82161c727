// What kind of thing a payload or an output is, by its bytes.

/** Of a text. */
export const SHOWN_BYTES = 64 * 1024;

export type Content =
  | { kind: "image"; extension: string; isBase64: boolean }
  | { kind: "text"; extension: string; text: string }
  | { kind: "binary"; extension: string };

const IMAGES = { png: /^\x89PNG/, jpg: /^\xff\xd8\xff/, gif: /^GIF8[79]a/, webp: /^RIFF.{4}WEBP/s };

const EXTENSIONS: Record<string, string> = {
  "application/gzip": "gz",
  "application/x-ndjson": "ndjson",
  "audio/mpeg": "mp3",
  "image/jpeg": "jpg",
  "image/svg+xml": "svg",
  "text/markdown": "md",
  "text/plain": "txt",
};

export function bytesOf(base64: string): Uint8Array<ArrayBuffer> {
  const letters = atob(base64);
  const bytes = new Uint8Array(letters.length);
  for (let i = 0; i < bytes.length; ++i) bytes[i] = letters.charCodeAt(i);
  return bytes;
}

/** Nothing for a media type that says nothing, such as application/octet-stream. */
export function extensionOf(contentType: string): string | undefined {
  const type = contentType.split(";")[0]?.trim().toLowerCase() ?? "";
  return EXTENSIONS[type] ?? /[/+]([a-z0-9]{2,4})$/.exec(type)?.[1];
}

const imageIn = (head: string): string | undefined =>
  Object.entries(IMAGES).find(([, signature]) => signature.test(head))?.[0];

/** Nothing unless it is UTF-8. A character that the cut splits is dropped. */
function textOf(bytes: Uint8Array, isWhole: boolean): string | undefined {
  try {
    const text = new TextDecoder("utf-8", { fatal: true }).decode(bytes, { stream: !isWhole });
    return text.includes("\0") ? undefined : text;
  } catch {
    return undefined;
  }
}

/** It changes only white space, so a number keeps digits that `JSON.parse` would round. */
function indented(json: string): string {
  let depth = 0;
  const newLine = (): string => `\n${"  ".repeat(Math.min(depth, 32))}`;
  return json.replace(/"(?:[^"\\]|\\.)*"|\{\s*\}|\[\s*\]|[{}[\],:]|\s+/g, (token) => {
    if (token === "{" || token === "[") return (++depth, token + newLine());
    if (token === "}" || token === "]") return (--depth, newLine() + token);
    if (token === ",") return token + newLine();
    return token === ":" ? ": " : token.trim();
  });
}

export function isJson(text: string): boolean {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

/** `head` is the start of it, or all of it if `isWhole`. */
export function contentOf(head: Uint8Array, isWhole: boolean): Content {
  const start = String.fromCharCode(...head.subarray(0, 17));
  const extension = imageIn(start);
  if (extension) return { kind: "image", extension, isBase64: false };
  // A function's `bytes` result is a JSON string of base64.
  if (/^"[A-Za-z0-9+/]{16}$/.test(start) && imageIn(atob(start.slice(1))))
    return { kind: "image", extension: "json", isBase64: true };

  const isCut = !isWhole || head.length > SHOWN_BYTES;
  const text = textOf(head.subarray(0, SHOWN_BYTES), !isCut);
  if (text === undefined) return { kind: "binary", extension: "bin" };
  return !isCut && /^\s*[{[]/.test(text) && isJson(text)
    ? { kind: "text", extension: "json", text: indented(text) }
    : { kind: "text", extension: "txt", text };
}
