// The schedules, with their next and last runs.

import { call } from "../api";
import { attempt } from "../dialog";
import { type Child, h, update } from "../dom";
import { time } from "../format";
import { isAdmin, live } from "../live";
import type { Schedule, Task } from "../messages";
import type { Page } from "../page";
import { button, link, note, table } from "../widgets";

const runNow = (name: string): Promise<void> =>
  attempt(async () => {
    const { task } = await call<{ task: Task }>("RunSchedule", { name });
    location.hash = `#/tasks/${task.id}`;
    return `${name} is submitted.`;
  });

const row = ({ name, handler, when, nextTime, lastTaskId, lastTime }: Schedule): Child[] => [
  name,
  link("tasks", handler, { handler }),
  h("code", {}, when),
  nextTime && time(nextTime),
  lastTime ? link(`tasks/${lastTaskId}`, time(lastTime)) : "not yet",
  isAdmin() && button("Run now", () => runNow(name)),
];

export const schedulesPage: Page = async (root, { signal }) => {
  async function load(): Promise<void> {
    const { schedules } = await call<{ schedules: Schedule[] }>("ListSchedules", {}, signal);
    update(
      root,
      h("h1", {}, "Schedules"),
      h(
        "section",
        { class: "card" },
        schedules.length === 0
          ? note("The configuration has no schedules.")
          : table(
              "Schedules",
              ["Name", "Handler", "When", "Next run", "Last run", "Action"],
              schedules.map(row),
            ),
      ),
    );
  }

  await load();
  // The header tells of a lost connection, and the next reading tries again.
  live.changes.addEventListener("change", () => void load().catch(() => undefined), { signal });
};
