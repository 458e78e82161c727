// What the overview says: each handler's figures, and what needs attention.

import type { HandlerStats, Replica } from "../server/messages";
import { address, poolAddress } from "./address";
import { duration, plural } from "./format";
import {
  type Histogram,
  histogramOf,
  isSilent,
  rateOf,
  riseOf,
  type Sample,
  spansBefore,
  spansOf,
} from "./history";
import { groups, sum } from "./lists";
import {
  type Answer,
  answersOf,
  type Members,
  nameOf,
  ofQueue,
  oldestWait,
  poolsOf,
} from "./pools";
import { FAILED, stateQuery } from "./task_filter";

const TREND_POINTS = 50;
const LONG_WAIT_SECONDS = 60;
/** A pool that is at a limit which it was given works as it should. */
const ORDINARY_REASONS = ["", "BUSY", "RATE", "MAX_RUNNING"];

export interface HandlerFigures {
  name: string;
  pool: string;
  /** Within the history. */
  rate: number;
  rates: number[];
  failureRates: number[];
  recentlyEnded: number;
  recentlyFailed: number;
  /** Since the replicas started. */
  succeeded: number;
  failed: number;
  /** Within the history, or since the start if no attempt was made in it. */
  runTimes: Histogram;
  queueTimes: Histogram;
}

export function handlerFigures(replicas: Replica[], history: Sample[]): HandlerFigures[] {
  const spans = spansOf(history);
  const step = Math.ceil(history.length / TREND_POINTS);
  const points = history.flatMap((_, i) => (i % step === 0 ? [spansBefore(history, i)] : []));
  const handlers = replicas
    .flatMap((replica) => replica.handlers)
    .sort((a, b) => a.name.localeCompare(b.name));
  return groups(handlers, ({ name }) => name).map((now) => {
    const { name, pool } = now[0];
    const on = (replica: Replica) => replica.handlers.filter((each) => each.name === name);
    const failed = (replica: Replica) => sum(on(replica), (each) => each.failedTaskCount);
    const ended = (replica: Replica) =>
      failed(replica) + sum(on(replica), (each) => each.succeededTaskCount);
    const times = (field: "runTimes" | "queueTimes"): Histogram => {
      const buckets = (stats: HandlerStats[]) => stats.flatMap((each) => each[field]);
      const recent = histogramOf(
        buckets(spans.flatMap(({ last }) => on(last))),
        buckets(spans.flatMap(({ first }) => on(first))),
      );
      return recent.size > 0 ? recent : histogramOf(buckets(now));
    };
    return {
      name,
      pool,
      rate: rateOf(spans, ended),
      rates: points.map((point) => rateOf(point, ended)),
      failureRates: points.map((point) => rateOf(point, failed)),
      recentlyEnded: riseOf(spans, ended),
      recentlyFailed: riseOf(spans, failed),
      succeeded: sum(now, (each) => each.succeededTaskCount),
      failed: sum(now, (each) => each.failedTaskCount),
      runTimes: times("runTimes"),
      queueTimes: times("queueTimes"),
    };
  });
}

export const failuresAddress = (handler: string): string =>
  address("tasks", { handler, state: stateQuery(...FAILED) });

export interface Concern {
  /** What it is about, and where to look. */
  subject: string;
  href: string;
  text: string;
}

const about = (subject: string, href: string, texts: (string | false | undefined)[]): Concern[] =>
  texts.flatMap((text) => (text ? [{ subject, href, text }] : []));

function replicaConcerns(replica: Replica): Concern[] {
  const { journal, reportAge = "0s" } = replica;
  const orphans = Number(journal?.orphanedTaskCount ?? 0);
  return about(`Replica ${nameOf(replica)}`, address("replicas"), [
    isSilent(replica) && `It has not reported for ${duration(parseFloat(reportAge))}.`,
    journal && !journal.up && "Its journal cannot be written. The server's log says why.",
    orphans > 0 && `Its journal has ${plural(orphans, "task")} for a handler that it lacks.`,
  ]);
}

const isOrdinary = ({ verdict, reason }: Answer): boolean =>
  ORDINARY_REASONS.includes(reason) && verdict !== "VERDICT_REFUSED";

function poolConcerns(members: Members): Concern[] {
  const { name } = members[0];
  const wait = ofQueue(members, (pool) => pool.queueDepth) > 0 ? oldestWait(members) : 0;
  return about(`Pool ${name}`, poolAddress(name), [
    ...answersOf(members).map((answer) => !isOrdinary(answer) && `A new task ${answer.text}`),
    wait >= LONG_WAIT_SECONDS && `A task has been queued for ${duration(wait)}.`,
  ]);
}

export const concernsOf = (replicas: Replica[]): Concern[] => [
  ...replicas.flatMap(replicaConcerns),
  ...poolsOf(replicas).flatMap(poolConcerns),
];
