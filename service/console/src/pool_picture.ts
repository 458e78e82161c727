// A picture of a pool, and what it would do with one more task.

import { type Child, h, svg } from "./dom";
import { count } from "./format";
import { NO_MAX_SIZE, type Pool } from "./messages";

const MOST_CELLS = 64;

const VERDICTS: Record<string, [tone: string, text: string]> = {
  VERDICT_STARTS: ["good", "starts at once"],
  VERDICT_QUEUED: ["warn", "is queued"],
  VERDICT_REFUSED: ["bad", "is refused"],
  VERDICT_FAILS: ["bad", "fails"],
};

/** What the server says of a new task: one paragraph for each different answer. */
function verdicts({ admissions }: Pool): HTMLElement[] {
  const answers = new Map<string, { tone: string; handlers: string[] }>();
  for (const { handler, verdict, reason, message } of admissions) {
    const [tone, verb] = VERDICTS[verdict] ?? ["warn", "is unknown"];
    const text = reason ? `${verb}. ${message}` : verb;
    answers.set(text, { tone, handlers: [...(answers.get(text)?.handlers ?? []), handler] });
  }
  return [...answers].map(([text, { tone, handlers }]) =>
    h(
      "p",
      { class: `verdict ${tone}` },
      answers.size > 1 ? `for ${handlers.join(", ")} ${text}` : text,
    ),
  );
}

function threads({ activeCount, poolSize, settings }: Pool): HTMLElement {
  const most = settings.maxSize === NO_MAX_SIZE ? Math.max(poolSize, 1) : settings.maxSize;
  const cells = Math.min(most, MOST_CELLS);
  const scaled = (value: number): number => Math.ceil((value * cells) / most);
  const kind = (i: number): string =>
    i < scaled(activeCount) ? "busy" : i < scaled(poolSize) ? "idle" : "";
  return h(
    "div",
    { class: "cells", "aria-hidden": "true" },
    Array.from({ length: cells }, (_, i) =>
      h("span", { class: `${kind(i)} ${i < scaled(settings.coreSize) ? "core" : ""}` }),
    ),
  );
}

function queue({ queueDepth, settings }: Pool): SVGElement {
  const depth = Number(queueDepth);
  const capacity = Number(settings.queueCapacity);
  const share =
    depth === 0 ? 0 : Math.min(Math.max(capacity < 0 ? 100 : (100 * depth) / capacity, 2), 100);
  return svg(
    "svg",
    { class: "queue", "aria-hidden": "true" },
    svg("rect", { x: `${100 - share}%`, width: `${share}%`, height: "100%" }),
  );
}

const stage = (title: string, ...content: Child[]): HTMLElement =>
  h("div", { class: "stage" }, h("strong", {}, title), content);

export function poolPicture(pool: Pool): HTMLElement {
  const { coreSize, maxSize, queueCapacity } = pool.settings;
  return h(
    "div",
    { class: "picture" },
    stage("A new task", verdicts(pool)),
    stage(
      "Queue",
      queue(pool),
      h(
        "small",
        {},
        `${count(pool.queueDepth)} of ${Number(queueCapacity) < 0 ? "any number" : count(queueCapacity)}`,
      ),
    ),
    stage(
      "Threads",
      threads(pool),
      h(
        "small",
        {},
        `${count(pool.activeCount)} busy, ${count(pool.poolSize - pool.activeCount)} idle; core ${count(coreSize)}, max ${maxSize === NO_MAX_SIZE ? "any number" : count(maxSize)}`,
      ),
    ),
  );
}
