// Follows a task. An EventSource cannot send a token, so this reads the same stream with fetch.

import { explain, Refusal, request, sleep, taskPath } from "./api";

export type TaskEvent = (name: string, data: unknown) => void;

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

async function* blocks(response: Response): AsyncGenerator<Record<string, string | undefined>> {
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  let text = "";
  for (let piece = await reader?.read(); piece && !piece.done; piece = await reader?.read()) {
    const whole = (text + piece.value).split("\n\n");
    text = whole.pop() ?? "";
    for (const block of whole) {
      yield Object.fromEntries(
        block.split("\n").map((line) => {
          const colon = line.indexOf(":");
          return [line.slice(0, colon), line.slice(colon + 2)];
        }),
      );
    }
  }
}

/**
 * It resumes after a lost connection or a passing refusal, which it reports as "trouble".
 * A hidden tab gives its connection up, since a browser has
 * only six for a server. `skipTo` may name an offset in the output before which nothing is wanted.
 */
export async function watchTask(
  id: string,
  on: TaskEvent,
  skipTo: () => number,
  signal: AbortSignal,
): Promise<void> {
  let place = "0-0-0";
  while (!signal.aborted) {
    const connection = new AbortController();
    document.addEventListener(
      "visibilitychange",
      () => {
        connection.abort();
      },
      { signal: connection.signal },
    );
    try {
      if (document.hidden) throw new Error("hidden");
      const response = await request(`${taskPath(id)}/events`, {
        headers: { "Last-Event-ID": place },
        signal: AbortSignal.any([signal, connection.signal]),
      });
      for await (const { event, id: next, data } of blocks(response)) {
        if (event === "end") return;
        if (event === "refusal") {
          const { reason, detail } = JSON.parse(data ?? "{}") as Record<string, string | undefined>;
          throw new Refusal(503, reason ?? "", detail ?? "");
        }
        if (event && data) on(event, camelCase(JSON.parse(data)));
        place = next ?? place;
        const [attempt, offset, log] = place.split("-");
        if (Number(offset) >= skipTo()) continue;
        place = `${attempt ?? 0}-${skipTo()}-${log ?? 0}`;
        break;
      }
    } catch (error) {
      if (error instanceof Refusal && error.status < 500 && error.status !== 429) throw error;
      if (!connection.signal.aborted && !document.hidden) on("trouble", explain(error));
      await sleep(1000);
    } finally {
      connection.abort();
    }
    await sleep(100);
  }
}
