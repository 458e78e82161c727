// A picture of a pool: what it would do with one more task, its queue and its threads.

import type { ReactNode } from "react";
import { count } from "../../logic/format";
import { sum } from "../../logic/lists";
import { answersOf, type Members, ofQueue } from "../../logic/pools";
import { NO_MAX_SIZE } from "../../server/messages";

const MOST_CELLS = 64;
const TONES: Record<string, string> = { VERDICT_STARTS: "good", VERDICT_QUEUED: "warn" };

const Stage = ({ title, children }: { title: string; children: ReactNode }) => (
  <div className="stage">
    <strong>{title}</strong>
    {children}
  </div>
);

function Queue({ members }: { members: Members }) {
  const depth = ofQueue(members, (pool) => pool.queueDepth);
  const isUnbounded = members.some(({ settings }) => Number(settings.queueCapacity) < 0);
  const capacity = isUnbounded ? depth : ofQueue(members, (pool) => pool.settings.queueCapacity);
  const share = depth === 0 ? 0 : Math.min(Math.max((100 * depth) / capacity, 2), 100);
  return (
    <Stage title="Queue">
      <svg className="queue" aria-hidden>
        <rect x={`${100 - share}%`} width={`${share}%`} height="100%" />
      </svg>
      <small>
        {count(depth)} of {isUnbounded ? "any number" : count(capacity)}
      </small>
    </Stage>
  );
}

function Threads({ members }: { members: Members }) {
  const busy = sum(members, (pool) => pool.activeCount);
  const alive = sum(members, (pool) => pool.poolSize);
  const core = sum(members, (pool) => pool.settings.coreSize);
  const max = sum(members, (pool) => pool.settings.maxSize);
  const most = max >= NO_MAX_SIZE ? Math.max(alive, 1) : max;
  const cells = Math.min(most, MOST_CELLS);
  const has = (threads: number, cell: number): boolean => cell < (threads * cells) / most;
  const classOf = (cell: number): string =>
    `${has(busy, cell) ? "busy" : has(alive, cell) ? "idle" : ""} ${has(core, cell) ? "core" : ""}`;
  return (
    <Stage title={max >= NO_MAX_SIZE ? "Remote workers" : "Threads"}>
      <div className="cells" aria-hidden>
        {Array.from({ length: cells }, (_, cell) => (
          <span key={cell} className={classOf(cell)} />
        ))}
      </div>
      <small>
        {count(busy)} busy, {count(alive - busy)} idle
        {max < NO_MAX_SIZE && `; core ${count(core)}, max ${count(max)}`}
      </small>
    </Stage>
  );
}

export const PoolPicture = ({ members }: { members: Members }) => (
  <div className="picture">
    <Stage title="A new task">
      {answersOf(members).map(({ verdict, text }) => (
        <p key={text} className={`toned ${TONES[verdict] ?? "bad"}`}>
          {text}
        </p>
      ))}
    </Stage>
    <Queue members={members} />
    <Threads members={members} />
  </div>
);
