// Follows a task. An EventSource cannot send a token, so this reads the same stream with fetch.

import { bytesOf, SHOWN_BYTES } from "../logic/content";
import { overNetwork, request, sleep, taskPath } from "./api";
import { mayPass, Refusal, Unreachable } from "./errors";
import type { Progress, Task } from "./messages";

export type TaskEvent =
  | { kind: "task"; task: Task }
  | { kind: "progress"; progress: Progress }
  | { kind: "log"; bytes: Uint8Array; end: number }
  | { kind: "output"; bytes: Uint8Array; offset: number }
  | { kind: "error"; error: unknown };

/** Where to resume, as in an event's id. */
interface Place {
  attempt: number;
  output: number;
  log: number;
}

const PAST_ALL_OUTPUT = Number.MAX_SAFE_INTEGER;

/** The stream has the contract's field names, and the rest of the console lowerCamelCase. */
function camelCase(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(camelCase);
  if (typeof value !== "object" || value === null) return value;
  return Object.fromEntries(
    Object.entries(value).map(([key, inner]) => [
      key.replace(/_(.)/g, (_, letter: string) => letter.toUpperCase()),
      camelCase(inner),
    ]),
  );
}

async function* blocksOf(response: Response): AsyncGenerator<Record<string, string | undefined>> {
  const reader = response.body!.pipeThrough(new TextDecoderStream()).getReader();
  for (let text = ""; ;) {
    const piece = await overNetwork(reader.read());
    if (piece.done) return;
    const blocks = (text + piece.value).split("\n\n");
    text = blocks.pop() ?? "";
    for (const block of blocks) {
      const fields = block.matchAll(/^(\w+): ([^\n]*)/gm);
      yield Object.fromEntries([...fields].map(([, name = "", value]) => [name, value]));
    }
  }
}

function eventOf(name: string, json: string, place: Place): TaskEvent {
  const data = camelCase(JSON.parse(json));
  const fields = data as Record<string, string | undefined>;
  if (name === "task") return { kind: "task", task: data as Task };
  if (name === "progress") return { kind: "progress", progress: data as Progress };
  if (name === "refusal") throw new Refusal(503, fields.reason ?? "", fields.detail ?? "");
  const bytes = bytesOf(fields.data ?? "");
  if (name === "log") return { kind: "log", bytes, end: place.log };
  return { kind: "output", bytes, offset: Number(fields.offset) };
}

/**
 * Reads one connection, and moves `place` on. Returns true at the task's end, and false when it has
 * all the output that is shown, so that the next connection skips the rest.
 */
async function readOnce(
  id: string,
  place: Place,
  on: (event: TaskEvent) => void,
  signal: AbortSignal,
): Promise<boolean> {
  const headers = { "Last-Event-ID": `${place.attempt}-${place.output}-${place.log}` };
  const response = await request(`${taskPath(id)}/events`, { headers, signal });
  for await (const block of blocksOf(response)) {
    if (block.event === "end") return true;
    if (!block.event || !block.data) continue;
    const [attempt = 0, output = 0, log = 0] = block.id?.split("-").map(Number) ?? [];
    if (block.id) Object.assign(place, { attempt, output, log });
    on(eventOf(block.event, block.data, place));
    if (block.event === "output" && place.output >= SHOWN_BYTES) {
      place.output = PAST_ALL_OUTPUT;
      return false;
    }
  }
  throw new Unreachable();
}

/**
 * It reports each error as an event, and resumes after one that may pass. A hidden tab gives its
 * connection up, since a browser has only six for a server.
 */
export async function watchTask(
  id: string,
  on: (event: TaskEvent) => void,
  signal: AbortSignal,
): Promise<void> {
  const place = { attempt: 0, output: 0, log: 0 };
  while (!signal.aborted) {
    const connection = new AbortController();
    const either = AbortSignal.any([signal, connection.signal]);
    document.addEventListener("visibilitychange", () => connection.abort(), { signal: either });
    try {
      if (document.hidden) await sleep(200);
      else if (await readOnce(id, place, on, either)) return;
    } catch (error) {
      if (either.aborted) continue;
      on({ kind: "error", error });
      if (!mayPass(error)) return;
      await sleep(1000);
    } finally {
      connection.abort();
    }
  }
}
