// A pool's counts, and charts of them.

import { address } from "../../logic/address";
import { count, duration, rate } from "../../logic/format";
import { isSilent, rateOf, type Sample, spansBefore, spansOf } from "../../logic/history";
import { sum } from "../../logic/lists";
import { type Members, ofQueue, oldestWait, threadLimit } from "../../logic/pools";
import type { Pool, Replica } from "../../server/messages";
import { Chart } from "../../widgets/chart";
import { Facts } from "../../widgets/layout";

export function PoolFigures({ members }: { members: Members }) {
  const queued = ofQueue(members, (pool) => pool.queueDepth);
  const link = (tasks: number, state: string) => (
    <a href={address("tasks", { pool: members[0].name, state })}>{count(tasks)}</a>
  );
  return (
    <Facts
      isLarge
      of={{
        Running: link(
          sum(members, (pool) => pool.runningTaskCount),
          "running",
        ),
        Queued: link(queued, "queued"),
        "Oldest wait": queued > 0 ? duration(oldestWait(members)) : "none",
        Scheduled: link(
          ofQueue(members, (pool) => pool.scheduledTaskCount),
          "scheduled",
        ),
        Attempts: count(sum(members, (pool) => pool.completedTaskCount)),
        "Failed attempts": count(sum(members, (pool) => pool.failedAttemptCount)),
        Refused: count(sum(members, (pool) => pool.refusedTaskCount)),
      }}
    />
  );
}

export function PoolCharts({ name, history }: { name: string; history: Sample[] }) {
  const times = history.map(({ time }) => time);
  const poolOn = (replica: Replica) => replica.pools.filter((pool) => pool.name === name);
  const pools = history.map(({ replicas }) =>
    replicas.filter((each) => !isSilent(each)).flatMap(poolOn),
  );
  const windows = history.map((_, i) => spansBefore(history, i));

  // The key has the average of the whole chart, so that a slow rate does not read as 0.
  function rates(figure: (pool: Pool) => string) {
    const counter = (replica: Replica) => sum(poolOn(replica), figure);
    const values = windows.map((spans) => rateOf(spans, counter));
    return { values, figure: rateOf(spansOf(history), counter) };
  }
  const waiting = (figure: (pool: Pool) => string) => pools.map((all) => ofQueue(all, figure));
  const threads = (figure: (pool: Pool) => number) => pools.map((all) => sum(all, figure));

  return (
    <div className="charts">
      <Chart
        title="Average"
        times={times}
        format={rate}
        series={[
          { name: "attempts", tone: "busy", ...rates((pool) => pool.completedTaskCount) },
          { name: "failed", tone: "bad", ...rates((pool) => pool.failedAttemptCount) },
          { name: "refused", tone: "warn", ...rates((pool) => pool.refusedTaskCount) },
        ]}
      />
      <Chart
        title="Waiting"
        times={times}
        format={count}
        series={[
          { name: "queued", tone: "busy", values: waiting((pool) => pool.queueDepth) },
          { name: "scheduled", tone: "warn", values: waiting((pool) => pool.scheduledTaskCount) },
        ]}
      />
      <Chart
        title="Threads"
        times={times}
        format={count}
        series={[
          { name: "busy", tone: "busy", values: threads((pool) => pool.activeCount) },
          { name: "limit", tone: "muted", values: threads(threadLimit) },
        ]}
      />
    </div>
  );
}
