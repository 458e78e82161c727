// A picture of a pool, and what it would do with one more task.

import { type Child, h, svg } from "./dom";
import { count, duration, plural, word } from "./format";
import { NO_MAX_SIZE, type Pool } from "./messages";

const MOST_CELLS = 64;

const FULL_POOL: Record<string, string> = {
  abort: "is refused",
  "caller runs": "runs outside the pool",
  discard: "is discarded",
  "discard oldest": "displaces the oldest queued one",
  block: "waits for room",
};

function whyWaiting({
  settings,
  heldHandlers,
  activeCount,
  poolSize,
  limit,
  runningTaskCount,
  queueDepth,
}: Pool): string {
  if (settings.paused) return "the pool is paused";
  if (settings.maxRunning > 0 && Number(runningTaskCount) >= settings.maxRunning) {
    return `max_running allows ${count(settings.maxRunning)} at once`;
  }
  if (activeCount >= limit) {
    return limit < settings.maxSize
      ? `the adaptive limit is ${plural(limit, "thread")}`
      : "every thread is busy";
  }
  if (heldHandlers.length > 0) return `${heldHandlers.join(", ")} is held for its backend's sake`;
  const hasQueued = Number(queueDepth) > 0;
  if (hasQueued && settings.rate > 0)
    return `the rate allows ${count(settings.rate)} starts a second`;
  const growsLate = settings.growth === "GROWTH_QUEUE_FIRST" && !settings.adaptive;
  if (growsLate && activeCount >= Math.max(settings.coreSize, poolSize, 1))
    return "the pool grows past core_size only once its queue is full";
  return hasQueued ? "other tasks are ahead of it" : "";
}

function verdict(pool: Pool): [tone: string, text: string] {
  const { settings } = pool;
  if (pool.runState !== "RUN_STATE_RUNNING")
    return ["bad", "is refused, since the pool is shut down"];
  const why = whyWaiting(pool);
  if (!why) return ["good", "starts at once"];
  if (
    settings.maxQueueDelay &&
    !settings.paused &&
    parseFloat(pool.oldestQueuedAge) > parseFloat(settings.maxQueueDelay)
  ) {
    return [
      "bad",
      `is refused, since tasks wait longer than ${duration(parseFloat(settings.maxQueueDelay))}`,
    ];
  }
  const capacity = Number(settings.queueCapacity);
  if (capacity < 0 || Number(pool.queueDepth) < capacity)
    return ["warn", `is queued, since ${why}`];
  if (why.includes("core_size")) return ["good", "starts a new thread, since the queue is full"];
  return [
    "bad",
    `${FULL_POOL[word(settings.rejection, "REJECTION_POLICY_")] ?? ""}, since the queue is full and ${why}`,
  ];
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
  const [tone, text] = verdict(pool);
  return h(
    "div",
    { class: "picture" },
    stage("A new task", h("p", { class: `verdict ${tone}` }, text)),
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
