// What an admin can do to a pool.

import { call } from "./api";
import { ask, attempt } from "./dialog";
import { h } from "./dom";
import type { Pool } from "./messages";
import { actions, button, field, note } from "./widgets";

const isShared = (pool: Pool): boolean => pool.settings.durable && !pool.journalId;

async function change(pool: Pool, settings: object): Promise<void> {
  await call("UpdatePool", {
    pool: pool.name,
    settings,
    allReplicas: isShared(pool),
    updateMask: Object.keys(settings).join(","),
  });
}

function resize(pool: Pool): void {
  const input = (name: string, value: number | string, min: number): HTMLElement =>
    h("input", { name, type: "number", value, min, required: true });
  ask({
    title: `Resize ${pool.name}`,
    content: [
      field("Core size", input("coreSize", pool.settings.coreSize, 0)),
      field("Max size", input("maxSize", pool.settings.maxSize, 1)),
      field(
        "Queue capacity",
        input("queueCapacity", pool.settings.queueCapacity, -1),
        "-1 is unbounded",
      ),
      note(
        isShared(pool)
          ? "Every replica takes it, also one that starts later, in place of its configuration."
          : "It lasts until this replica stops, or the key changes in its configuration.",
      ),
    ],
    action: "Resize",
    act: async (values) => {
      await change(pool, values);
      return `${pool.name} is resized.`;
    },
  });
}

function drain(pool: Pool): void {
  ask({
    title: `Drain ${pool.name}?`,
    content:
      "On this replica it finishes what it has, and refuses all new tasks. Only a restart of the server undoes that.",
    action: "Drain for good",
    isFinal: true,
    act: async () => {
      await call("Shutdown", { pool: pool.name });
      return `${pool.name} is draining.`;
    },
  });
}

export function restartWorkers(handler: string): void {
  ask({
    title: `Restart the workers of ${handler}?`,
    content:
      "Each is replaced once its successor is ready. If the first cannot start, the old ones stay.",
    action: "Restart",
    act: async () => {
      await call("RestartWorkers", { handler });
      return `The workers of ${handler} are replaced.`;
    },
  });
}

export function poolControls(pool: Pool): HTMLElement {
  const paused = !pool.settings.paused;
  return actions(
    button(paused ? "Pause" : "Resume", () =>
      attempt(async () => {
        await change(pool, { paused });
        return `${pool.name} is ${paused ? "paused" : "resumed"}${isShared(pool) ? " on every replica" : ""}.`;
      }),
    ),
    button("Resize…", () => {
      resize(pool);
    }),
    button("Drain…", () => {
      drain(pool);
    }),
  );
}
