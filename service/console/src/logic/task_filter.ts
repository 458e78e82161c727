// A search for tasks, as the address, the form and the API each have it.

import type { TaskFilter } from "../server/messages";
import type { Query } from "./address";
import { time } from "./format";

const stateName = (state: string): string => `TASK_STATE_${state.toUpperCase()}`;

export const UNFINISHED = ["scheduled", "queued", "running"].map(stateName);
/** Those in which a task ended without success, although nobody stopped it. */
export const FAILED = ["failed", "timed_out", "expired", "discarded"].map(stateName);
export const ENDED_BADLY = [...FAILED, ...["cancelled", "returned"].map(stateName)];
export const STATES = [...UNFINISHED, stateName("succeeded"), ...ENDED_BADLY];

/** As the address has a state, or several. */
export const stateQuery = (...states: string[]): string =>
  states.map((state) => state.slice("TASK_STATE_".length).toLowerCase()).join(",");

/** Each part of a search, by its name in the address. */
export const LABELS = {
  state: "State",
  handler: "Handler",
  pool: "Pool",
  reason: "Failure reason",
  key: "Key",
  client: "Client",
  id: "Task id",
  request: "Request id",
  parent: "Parent's id",
  since: "Made since",
  until: "Made before",
};
export type Part = keyof typeof LABELS;
export type Form = Record<Part, string>;

const PARTS = Object.keys(LABELS) as Part[];
const isTime = (part: Part): boolean => part === "since" || part === "until";

// What is no time goes as it is, for the server to refuse. Left out, it would widen the filter.
const moment = (text?: string): string | undefined =>
  text && (Number.isNaN(Date.parse(text)) ? text : new Date(text).toISOString());

/** Space around a pasted id is dropped. A key may really have some. */
export function filterOf(query: Query): TaskFilter {
  const id = query.id?.trim();
  const filter: TaskFilter = {
    states: query.state ? query.state.split(",").map(stateName) : undefined,
    handler: query.handler,
    pool: query.pool,
    failureReason: query.reason?.trim().toUpperCase(),
    key: query.key,
    client: query.client?.trim(),
    ids: id ? [id] : undefined,
    requestId: query.request?.trim(),
    parentId: query.parent?.trim(),
    createdAfter: moment(query.since),
    createdBefore: moment(query.until),
  };
  return Object.fromEntries(Object.entries(filter).filter(([, value]) => value));
}

/** Each part that is set, with its label. */
export const describeQuery = (query: Query): [string, string][] =>
  PARTS.flatMap((part) => {
    const value = query[part];
    return value ? [[LABELS[part], isTime(part) ? time(value) : value]] : [];
  });

/** The address has times in UTC, and the form in the browser's zone. */
function localTime(stamp = ""): string {
  const date = new Date(stamp);
  const shifted = date.getTime() - date.getTimezoneOffset() * 60_000;
  return Number.isNaN(shifted) ? "" : new Date(shifted).toISOString().slice(0, 19);
}

export const formOf = (query: Query): Form =>
  Object.fromEntries(
    PARTS.map((part) => [part, isTime(part) ? localTime(query[part]) : (query[part] ?? "")]),
  ) as Form;

/** A time that was not edited keeps all the digits that it has in `before`. */
export function queryOf(form: Form, before: Query): Query {
  const timeOf = (part: Part) =>
    form[part] === localTime(before[part]) ? before[part] : moment(form[part]);
  return Object.fromEntries(PARTS.map((part) => [part, isTime(part) ? timeOf(part) : form[part]]));
}
