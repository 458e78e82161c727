// A pool as all the replicas together have it.

import { NO_MAX_SIZE, type Pool, type Replica } from "../server/messages";
import { word } from "./format";
import { isSilent } from "./history";
import { distinct, groups, type Some, sum } from "./lists";

/** One replica's part of a pool. */
export interface Member extends Pool {
  replica: Replica;
}
export type Members = Some<Member>;

/** Those with handlers first. It leaves out replicas that are silent. */
export function poolsOf(replicas: Replica[]): Members[] {
  const members = replicas
    .filter((replica) => !isSilent(replica))
    .flatMap((replica) => replica.pools.map((pool) => ({ ...pool, replica })));
  return groups(members, ({ name }) => name).sort(
    ([a], [b]) => Number(!a.handlers[0]) - Number(!b.handlers[0]) || a.name.localeCompare(b.name),
  );
}

/** Whether its tasks are in PostgreSQL. */
export const isShared = (pool: Pool): boolean => pool.settings.durable && !pool.journalId;
export const isRunning = (pool: Pool): boolean => pool.runState === "RUN_STATE_RUNNING";

export const stateOf = (pool: Pool): string =>
  pool.settings.paused && isRunning(pool) ? "paused" : word(pool.runState, "RUN_STATE_");

/** For a figure of the queue. Each replica of a shared pool reports the same queue. */
export function ofQueue(members: Pool[], figure: (pool: Pool) => string): number {
  const values = members.map((pool) => Number(figure(pool)));
  return members.some(isShared) ? Math.max(...values) : sum(values, Number);
}

export const oldestWait = (members: Pool[]): number =>
  Math.max(...members.map((pool) => parseFloat(pool.oldestQueuedAge)));

export const threadLimit = (pool: Pool): number =>
  pool.limit === NO_MAX_SIZE ? pool.poolSize : pool.limit;

export const nameOf = ({ host, instance }: Replica): string => `${host} ${instance.slice(0, 6)}`;

const VERBS: Record<string, string> = {
  VERDICT_STARTS: "starts at once",
  VERDICT_QUEUED: "is queued",
  VERDICT_REFUSED: "is refused",
  VERDICT_FAILS: "fails",
};

export interface Answer {
  verdict: string;
  reason: string;
  /** It reads on from "A new task". */
  text: string;
}

/** What the replicas say of a new task: one for each different answer. */
export function answersOf(members: Members): Answer[] {
  const all = members.flatMap(({ admissions, replica }) =>
    admissions.map((admission) => ({ ...admission, replica: nameOf(replica) })),
  );
  return groups(all, ({ verdict, message }) => verdict + message).map((same) => {
    const scope = (prefix: string, part: "handler" | "replica"): string => {
      const names = distinct(same.map((each) => each[part]));
      return all.every((each) => names.includes(each[part]))
        ? ""
        : `${prefix} ${names.join(", ")} `;
    };
    const { verdict, reason, message } = same[0];
    const outcome = `${VERBS[verdict] ?? verdict}.${reason ? ` ${message}` : ""}`;
    return { verdict, reason, text: scope("for", "handler") + scope("on", "replica") + outcome };
  });
}
