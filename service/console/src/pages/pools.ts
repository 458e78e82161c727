// Every pool at a glance, and one in full.

import { chart } from "../chart";
import { type Child, h, update } from "../dom";
import { count, duration, size, time, word } from "../format";
import { follow, historyOf, isAdmin, live, rates } from "../live";
import { NO_MAX_SIZE, type Pool } from "../messages";
import type { Page } from "../page";
import { poolControls, restartWorkers } from "../pool_controls";
import { poolPicture } from "../pool_picture";
import { actions, badge, button, card, facts, link, note, problem, table } from "../widgets";

const stateOf = (pool: Pool): HTMLElement =>
  badge(pool.settings.paused ? "paused" : word(pool.runState, "RUN_STATE_"));

const scope = (): HTMLElement =>
  note(
    "These figures are of replica ",
    h("code", {}, live.stats?.instance),
    " alone, except that the queue of a pool in PostgreSQL is shared.",
  );

function figures(pool: Pool): HTMLElement {
  const tasks = (value: string, state = ""): Child =>
    link("tasks", count(value), { pool: pool.name, state });
  return facts(
    [
      ["Running", tasks(pool.runningTaskCount, "running")],
      ["Queued", tasks(pool.queueDepth, "queued")],
      [
        "Oldest wait",
        Number(pool.queueDepth) > 0 ? duration(parseFloat(pool.oldestQueuedAge)) : "none",
      ],
      ["Scheduled", tasks(pool.scheduledTaskCount, "scheduled")],
      ["Attempts", tasks(pool.completedTaskCount)],
      ["Failed", tasks(pool.failedAttemptCount, "failed")],
      ["Refused", count(pool.rejectedTaskCount)],
    ],
    "figures",
  );
}

const threadLimit = (pool: Pool): number =>
  pool.limit === NO_MAX_SIZE ? pool.poolSize : pool.limit;

function charts(pool: Pool): HTMLElement {
  const samples = historyOf(pool);
  const values = (read: (each: Pool) => number | string): number[] =>
    samples.map((each) => Number(read(each.pool)));
  return h(
    "div",
    { class: "charts" },
    chart("Each second", samples, [
      { name: "attempts", tone: "busy", values: rates(samples, (each) => each.completedTaskCount) },
      { name: "failed", tone: "bad", values: rates(samples, (each) => each.failedAttemptCount) },
      { name: "refused", tone: "warn", values: rates(samples, (each) => each.rejectedTaskCount) },
    ]),
    chart("Waiting", samples, [
      { name: "queued", tone: "busy", values: values((each) => each.queueDepth) },
      { name: "scheduled", tone: "warn", values: values((each) => each.scheduledTaskCount) },
    ]),
    chart("Threads", samples, [
      { name: "busy", tone: "busy", values: values((each) => each.activeCount) },
      { name: "limit", tone: "muted", values: values(threadLimit) },
    ]),
  );
}

function summary(pool: Pool): HTMLElement {
  return h(
    "section",
    { class: "card" },
    h(
      "div",
      { class: "title" },
      h("h2", {}, link(`pools/${pool.name}`, pool.name)),
      stateOf(pool),
      pool.settings.durable && badge("durable"),
      h("small", {}, pool.handlers.join(", ") || "no handlers"),
    ),
    pool.handlers.length > 0 && [poolPicture(pool), figures(pool), charts(pool)],
  );
}

function remoteWorkers(pool: Pool): Child {
  return card(
    "Remote workers",
    table(
      "Remote workers",
      ["Host", "Process", "Version", "State", "Connected", "Tasks", "Running", "Slots"],
      pool.workers.map((each) => [
        each.host,
        each.pid,
        each.version,
        badge(each.ready ? "ready" : "not ready"),
        time(each.startTime),
        count(each.completedTaskCount),
        count(each.runningTaskCount),
        count(each.slotCount),
      ]),
    ),
  );
}

function workers(pool: Pool): Child {
  if (pool.workers[0]?.name) return remoteWorkers(pool);
  const handler = pool.workers[0]?.handler;
  return (
    handler !== undefined &&
    card(
      "Workers",
      table(
        "Workers",
        ["Handler", "Process", "State", "Started", "Tasks", "Memory"],
        pool.workers.map((each) => [
          each.handler,
          each.pid,
          badge(each.ready ? "ready" : "not ready"),
          time(each.startTime),
          count(each.completedTaskCount),
          size(each.residentSize),
        ]),
      ),
      isAdmin() &&
        pool.runState === "RUN_STATE_RUNNING" &&
        actions(
          button("Restart workers…", () => {
            restartWorkers(handler);
          }),
        ),
    )
  );
}

function storage({ settings: { durable }, journalId }: Pool): string {
  if (!journalId) return durable ? "in PostgreSQL" : "in memory";
  return durable ? "on disk" : "on disk, unless their caller waits";
}

function settings(pool: Pool): HTMLElement {
  const { settings: given, handlers } = pool;
  return card(
    "Settings",
    facts([
      ["Handlers", handlers.join(", ") || "none"],
      ["Tasks are kept", storage(pool)],
      ["Order", word(given.queueOrder, "QUEUE_ORDER_")],
      ["Growth", given.adaptive ? "adaptive" : word(given.growth, "GROWTH_")],
      ["When full", word(given.rejection, "REJECTION_POLICY_")],
      ["Rate", given.rate > 0 && `${count(given.rate)} a second`],
      ["Most running", given.maxRunning > 0 && count(given.maxRunning)],
      ["Longest wait", given.maxQueueDelay && duration(parseFloat(given.maxQueueDelay))],
    ]),
  );
}

export const poolsPage: Page = (root, { signal }) => {
  follow(() => {
    const pools = [...(live.stats?.pools ?? [])].sort(
      (a, b) => Number(!a.handlers[0]) - Number(!b.handlers[0]),
    );
    update(root, h("h1", {}, "Pools"), scope(), pools.map(summary));
  }, signal);
};

export const poolPage: Page = (root, { name, signal }) => {
  follow(() => {
    const pool = live.stats?.pools.find((each) => each.name === name);
    const mayChange = pool?.runState === "RUN_STATE_RUNNING" && isAdmin();
    update(
      root,
      h(
        "div",
        { class: "title" },
        h("h1", {}, name),
        pool && stateOf(pool),
        mayChange && poolControls(pool),
      ),
      pool
        ? [
            scope(),
            card("Now", poolPicture(pool), figures(pool), charts(pool)),
            workers(pool),
            settings(pool),
          ]
        : problem("This replica has no such pool."),
    );
  }, signal);
};
