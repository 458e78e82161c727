// Finding tasks. The filter is in the address, so that a search can be shared.

import { call, explain, listHandlers } from "../api";
import { bulkButtons } from "../bulk";
import { type Child, h, update } from "../dom";
import { between, time } from "../format";
import { isAdmin, live } from "../live";
import type { Task } from "../messages";
import type { Page } from "../page";
import {
  actions,
  address,
  button,
  field,
  formOf,
  link,
  loading,
  note,
  problem,
  select,
  stateBadge,
  table,
  valuesOf,
} from "../widgets";

const PAGE_SIZE = 50;
const STATES = [
  "scheduled",
  "queued",
  "running",
  "succeeded",
  "failed",
  "timed_out",
  "cancelled",
  "expired",
  "discarded",
  "returned",
];

type Query = Record<string, string | undefined>;

function filterOf(query: Query): object {
  // What is no time goes as it is, for the server to refuse. Left out, it would widen the filter.
  const moment = (text?: string): string | undefined =>
    text && (Number.isNaN(Date.parse(text)) ? text : new Date(text).toISOString());
  const filter = {
    ids: query.id && [query.id.trim()],
    requestId: query.request,
    pool: query.pool,
    handler: query.handler,
    states: query.state && [`TASK_STATE_${query.state.toUpperCase()}`],
    key: query.key,
    failureReason: query.reason?.trim().toUpperCase(),
    createdAfter: moment(query.since),
    createdBefore: moment(query.until),
  };
  return Object.fromEntries(Object.entries(filter).filter(([, value]) => value));
}

/** The address has times in UTC, and the form in the person's own zone. */
function localTime(stamp?: string): string {
  const date = new Date(stamp ?? "");
  const shifted = date.getTime() - date.getTimezoneOffset() * 60_000;
  return Number.isNaN(shifted) ? "" : new Date(shifted).toISOString().slice(0, 16);
}

function filterForm(query: Query, handlers: string[], reload: () => void): HTMLElement {
  const text = (name: string): HTMLElement =>
    h("input", { name, value: query[name], spellcheck: "false" });
  const moment = (name: string): HTMLElement =>
    h("input", { name, type: "datetime-local", value: localTime(query[name]) });
  const choice = (name: string, values: string[]): HTMLElement =>
    select(
      name,
      [...new Set(["", ...values, query[name] ?? ""])].map((value) => [
        value,
        value.replace("timed_", "timed ") || "any",
      ]),
      query[name],
    );
  const submit = (): void => {
    const values = valuesOf(form);
    for (const name of ["since", "until"])
      values[name] &&= new Date(values[name] ?? "").toISOString();
    if (location.hash === address("tasks", values)) reload();
    location.hash = address("tasks", values);
  };
  const form = formOf(
    { class: "card grid", role: "search" },
    submit,
    field("State", choice("state", STATES)),
    field("Handler", choice("handler", handlers)),
    field("Pool", choice("pool", live.stats?.pools.map((pool) => pool.name) ?? [])),
    field("Key", text("key")),
    field("Failure reason", text("reason")),
    field("Task id", text("id")),
    field("Request id", text("request")),
    field("Made since", moment("since")),
    field("Made before", moment("until")),
    actions(h("button", { class: "primary" }, "Find"), link("tasks", "Clear")),
  );
  return form;
}

const row = (task: Task): Child[] => [
  link(`tasks/${task.id}`, h("code", {}, task.id)),
  stateBadge(task.state),
  task.handler,
  task.key,
  time(task.createTime),
  task.attemptCount,
  task.startTime && task.endTime && between(task.startTime, task.endTime),
  task.failure && h("span", { title: task.failure.message }, task.failure.reason),
];

export const tasksPage: Page = async (root, { query, signal }) => {
  const filter = filterOf(query);
  const isFiltered = Object.keys(filter).length > 0;
  const results = h("section", { class: "card", "aria-label": "Results" });

  async function load(): Promise<void> {
    update(results, loading());
    try {
      const { tasks, nextPageToken } = await call<{ tasks: Task[]; nextPageToken: string }>(
        "ListTasks",
        { filter, newestFirst: true, pageSize: PAGE_SIZE, pageToken: query.after },
        signal,
      );
      update(
        results,
        tasks.length === 0
          ? note(isFiltered ? "No task matches." : "There are no tasks yet.")
          : table(
              "Tasks",
              ["Id", "State", "Handler", "Key", "Made", "Attempts", "Run time", "Failure"],
              tasks.map(row),
            ),
        actions(
          button("Refresh", load),
          isFiltered && isAdmin() && bulkButtons(filter, () => void load()),
          query.after && link("tasks", "Newest", { ...query, after: "" }),
          nextPageToken && link("tasks", "Older", { ...query, after: nextPageToken }),
        ),
      );
    } catch (error) {
      update(results, problem(explain(error)), button("Try again", load));
    }
  }

  const handlers = (await listHandlers(signal)).map((handler) => handler.name);
  root.replaceChildren(
    h("h1", {}, "Tasks"),
    note("Newest first: this replica's own tasks, and all those in PostgreSQL."),
    filterForm(query, handlers, () => void load()),
    results,
  );
  await load();
};
