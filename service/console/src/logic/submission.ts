// One call of a handler, both as the console sends it and as a curl command.

import type { Handler } from "../server/messages";
import { extensionOf } from "./content";
import { type Argument, givenArguments, type Values } from "./schema_form";

export type Body =
  | { kind: "text"; type: string; text: string }
  | { kind: "file"; type: string; file: File }
  | { kind: "form"; parts: [string, string | File][] };

export function plainBody(handler: Handler, text: string, file?: File): Body {
  if (file) return { kind: "file", type: file.type || "application/octet-stream", file };
  return { kind: "text", type: handler.app ? "application/json" : "text/plain", text };
}

/** JSON, or with a file a form, whose parts an app takes as its arguments. */
export function argumentsBody(all: Argument[], values: Values): Body {
  const given = givenArguments(all, values);
  const members = given.flatMap(([{ name, kind }, value]) =>
    typeof value === "string"
      ? `${JSON.stringify(name)}: ${kind === "text" ? JSON.stringify(value) : value}`
      : [],
  );
  if (members.length === given.length)
    return { kind: "text", type: "application/json", text: `{${members.join(", ")}}` };
  // In a form a string has no quotes.
  const partOf = ({ kind }: Argument, value: string | File) =>
    kind === "choice" && typeof value === "string" && value.startsWith('"')
      ? (JSON.parse(value) as string)
      : value;
  return { kind: "form", parts: given.map(([each, value]) => [each.name, partOf(each, value)]) };
}

export function pathOf(handler: Handler, params: Record<string, string | undefined>): string {
  const query = new URLSearchParams(
    handler.params.map(({ name, defaultValue }) => [name, params[name] ?? defaultValue]),
  ).toString();
  return `v1/handlers/${encodeURIComponent(handler.name)}${query ? "?" : ""}${query}`;
}

export function asRequest(body: Body): { body: BodyInit; headers: Record<string, string> } {
  if (body.kind !== "form") {
    const headers = { "Content-Type": body.type };
    return { body: body.kind === "text" ? body.text : body.file, headers };
  }
  const form = new FormData();
  for (const [name, value] of body.parts) form.append(name, value);
  return { body: form, headers: {} };
}

const quoted = (text: string): string => `'${text.replaceAll("'", "'\\''")}'`;

function bodyFlags(body: Body): string[] {
  if (body.kind === "form") {
    return body.parts.map(([name, value]) =>
      typeof value === "string"
        ? `--form-string ${quoted(`${name}=${value}`)}`
        : `-F ${quoted(`${name}=@"./${value.name.replace(/["\\]/g, "\\$&")}"`)}`,
    );
  }
  return [
    `-H ${quoted(`Content-Type: ${body.type}`)}`,
    body.kind === "text"
      ? `--data-raw ${quoted(body.text)}`
      : `--data-binary ${quoted(`@./${body.file.name}`)}`,
  ];
}

/** Nothing if the output is known to be text. curl refuses to print other bytes on a terminal. */
export function outputFileOf({ name, contentType }: Handler): string | undefined {
  const isText = /^text\/|[/+](json|xml)\b/i.test(contentType);
  return isText ? undefined : `${name}-output.${extensionOf(contentType) ?? "bin"}`;
}

/** With `token` true, the command takes it from the variable TOKEN. */
export function asCurl(handler: Handler, url: string, body: Body, token: string | boolean): string {
  const file = outputFileOf(handler);
  return [
    `curl -gsS --fail-with-body ${quoted(url)}`,
    token === true && '-H "Authorization: Bearer ${TOKEN:?set it to your token}"',
    typeof token === "string" && `-H ${quoted(`Authorization: Bearer ${token}`)}`,
    ...bodyFlags(body),
    file && `--output ${quoted(file)}`,
  ]
    .filter(Boolean)
    .join(" \\\n  ");
}
