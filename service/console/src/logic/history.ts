// What the replicas have reported in the last minutes, and the rates and times that follow from it.

import type { Replica, TimeBucket } from "../server/messages";
import { duration, secondsBetween } from "./format";
import { groups, sum } from "./lists";

export const HISTORY_SECONDS = 300;
const MOST_SAMPLES = 400;
const SMOOTHING = 6;
/** A replica reports every 2 s. */
const SILENT_AFTER_SECONDS = 8;

export interface Sample {
  /** In seconds, by the browser's clock. */
  time: number;
  replicas: Replica[];
}

export const isSilent = (replica: Replica): boolean =>
  parseFloat(replica.reportAge ?? "0") > SILENT_AFTER_SECONDS;

const withoutDetails = (replica: Replica): Replica => ({
  ...replica,
  pools: replica.pools.map((pool) => ({ ...pool, workers: [], admissions: [] })),
});

/**
 * Adds a reading. Behind a load balancer it may have an older report of a replica than the reading
 * before it had; the newer one then stays. Only the last sample has workers and admissions.
 */
export function withReading(history: Sample[], reading: Replica[], time: number): Sample[] {
  const last = history.at(-1);
  const newest = (replica: Replica): Replica => {
    const known = last?.replicas.find(({ instance }) => instance === replica.instance);
    const isNewer = known && Date.parse(known.reportTime) > Date.parse(replica.reportTime);
    return isNewer ? { ...known, reportAge: replica.reportAge } : replica;
  };
  const replicas = reading
    .map(newest)
    .sort((a, b) => a.host.localeCompare(b.host) || a.instance.localeCompare(b.instance));
  const earlier = last
    ? [...history.slice(0, -1), { ...last, replicas: last.replicas.map(withoutDetails) }]
    : [];
  return [...earlier, { time, replicas }]
    .filter((sample) => sample.time >= time - HISTORY_SECONDS)
    .slice(-MOST_SAMPLES);
}

/** The first and the last report of one replica, among some samples. */
export interface Span {
  first: Replica;
  last: Replica;
  /** For how much of the samples' time the replica was there, from 0 to 1. */
  share: number;
}

export const secondsIn = (samples: { time: number }[]): number =>
  (samples.at(-1)?.time ?? 0) - (samples[0]?.time ?? 0);

export function spansOf(samples: Sample[]): Span[] {
  const reports = samples.flatMap(({ time, replicas }) =>
    replicas.filter((replica) => !isSilent(replica)).map((replica) => ({ time, replica })),
  );
  return groups(reports, ({ replica }) => replica.instance).map((own) => ({
    first: own[0].replica,
    last: (own.at(-1) ?? own[0]).replica,
    share: secondsIn(own) / (secondsIn(samples) || 1),
  }));
}

/** The spans of the samples just before sample `i`. A rate over those makes a smooth line. */
export const spansBefore = (history: Sample[], i: number): Span[] =>
  spansOf(history.slice(Math.max(i - SMOOTHING, 0), Math.max(i, 1) + 1));

export type Counter = (replica: Replica) => number | string | undefined;

/** How much a counter rose, on all the replicas together. */
export const riseOf = (spans: Span[], counter: Counter): number =>
  sum(spans, ({ first, last }) =>
    Math.max(Number(counter(last) ?? 0) - Number(counter(first) ?? 0), 0),
  );

/** The same, for each second. It compares no two replicas' clocks. */
export const rateOf = (spans: Span[], counter: Counter): number =>
  sum(spans, (span) => {
    const seconds = secondsBetween(span.first.reportTime, span.last.reportTime);
    return seconds < 0.5 ? 0 : (span.share * riseOf([span], counter)) / seconds;
  });

/** Counts by their bucket's bound, in seconds. */
export type Histogram = Map<number, number>;

export function histogramOf(added: TimeBucket[], removed: TimeBucket[] = []): Histogram {
  const histogram: Histogram = new Map();
  const put = ({ bound, count }: TimeBucket, sign: number): void => {
    const seconds = bound ? parseFloat(bound) : Infinity;
    histogram.set(seconds, (histogram.get(seconds) ?? 0) + sign * Number(count));
  };
  for (const bucket of added) put(bucket, 1);
  for (const bucket of removed) put(bucket, -1);
  return new Map([...histogram].filter(([, count]) => count > 0).sort(([a], [b]) => a - b));
}

/** The bound that `share` of the times stay within. Nothing if there are no times. */
export function quantile(histogram: Histogram, share: number): string | undefined {
  let left = share * sum([...histogram.values()], Number);
  for (const [bound, count] of histogram) {
    left -= count;
    if (left <= 0) return bound === Infinity ? "> 1 h" : `≤ ${duration(bound)}`;
  }
  return undefined;
}
