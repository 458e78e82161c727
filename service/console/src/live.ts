// Reads Stats each second, and keeps the last minutes of it.

import { call, Refusal, sleep } from "./api";
import type { Pool, Stats } from "./messages";

export const HISTORY_SECONDS = 300;
const PATIENCE_MS = 5000;

export interface Sample {
  time: number;
  pool: Pool;
}

export const live = {
  stats: undefined as Stats | undefined,
  connection: "connecting" as "connecting" | "up" | "lost" | "needs token",
  changes: new EventTarget(),
};

// By replica and pool, since a load balancer may send each call elsewhere.
const histories = new Map<string, Sample[]>();

export const historyOf = (pool: Pool): Sample[] =>
  histories.get(`${live.stats?.instance ?? ""}/${pool.name}`) ?? [];

export const isAdmin = (): boolean => live.stats?.role === "ROLE_ADMIN";
export const maySubmit = (): boolean => isAdmin() || live.stats?.role === "ROLE_CLIENT";

function record(stats: Stats): void {
  const time = Date.now() / 1000;
  for (const pool of stats.pools) {
    const key = `${stats.instance}/${pool.name}`;
    histories.set(key, [...(histories.get(key) ?? []), { time, pool: { ...pool, workers: [] } }]);
  }
  for (const [key, samples] of histories) {
    while (samples[0] && samples[0].time < time - HISTORY_SECONDS) samples.shift();
    if (samples.length === 0) histories.delete(key);
  }
}

export async function refresh(): Promise<void> {
  try {
    live.stats = await call<Stats>("Stats", {}, AbortSignal.timeout(PATIENCE_MS));
    live.connection = "up";
    record(live.stats);
  } catch (error) {
    live.connection = error instanceof Refusal && error.status === 401 ? "needs token" : "lost";
    if (live.connection === "needs token") live.stats = undefined;
  }
  live.changes.dispatchEvent(new Event("change"));
}

export async function poll(): Promise<never> {
  for (;;) {
    if (live.connection !== "needs token") await refresh();
    await sleep(1000);
  }
}

/** Calls `draw` now and after each reading, until `signal` ends the page. */
export function follow(draw: () => void, signal: AbortSignal): void {
  live.changes.addEventListener("change", draw, { signal });
  draw();
}

/** How fast a counter rose before each sample, over the last few seconds. */
export function rates(samples: Sample[], counter: (pool: Pool) => string): number[] {
  return samples.map(({ time, pool }, i) => {
    const earlier = samples[Math.max(i - 3, 0)];
    if (!earlier || time - earlier.time < 0.5) return 0;
    return (
      Math.max(Number(counter(pool)) - Number(counter(earlier.pool)), 0) / (time - earlier.time)
    );
  });
}
