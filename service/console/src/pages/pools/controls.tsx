// What an admin can do to a pool. Each dialog keeps the replica that it was opened for.

import { useState } from "react";
import { count, plural } from "../../logic/format";
import { isRunning, isShared, type Member, type Members, nameOf } from "../../logic/pools";
import { call, callReplica } from "../../server/api";
import { ActionButton, Field } from "../../widgets/controls";
import { Dialog, DialogButton } from "../../widgets/dialog";
import { Note } from "../../widgets/text";

async function update(pool: Member, settings: object): Promise<void> {
  const message = { pool: pool.name, settings, updateMask: Object.keys(settings).join(",") };
  if (isShared(pool)) await call("UpdatePool", { ...message, allReplicas: true });
  else await callReplica(pool.replica.instance, "UpdatePool", message);
}

const SIZES = [
  { name: "coreSize", label: "Core size", min: 0 },
  { name: "maxSize", label: "Max size", min: 1 },
  { name: "queueCapacity", label: "Queue capacity", min: -1, hint: "-1 is unbounded" },
] as const;

/** It sends only what was edited, so that it undoes nobody else's change. */
function ResizeDialog(props: { pool: Member }) {
  const [pool] = useState(props.pool);
  const [edits, setEdits] = useState<Record<string, string>>({});

  async function resize(): Promise<string> {
    const changes = SIZES.flatMap(({ name }) => {
      const value = Number(edits[name] ?? pool.settings[name]);
      return value === Number(pool.settings[name]) ? [] : [[name, value] as const];
    });
    if (changes.length === 0) return "Nothing was changed.";
    await update(pool, Object.fromEntries(changes));
    return `${pool.name} is resized.`;
  }

  return (
    <Dialog title={`Resize ${pool.name}`} action="Resize" act={resize}>
      {SIZES.map(({ name, min, ...field }) => (
        <Field key={name} {...field}>
          <input
            type="number"
            required
            min={min}
            value={edits[name] ?? pool.settings[name]}
            onChange={(event) => setEdits({ ...edits, [name]: event.target.value })}
          />
        </Field>
      ))}
      <Note>
        {isShared(pool)
          ? "Every replica takes what you change, also one that starts later, in place of its configuration."
          : `What you change lasts until ${nameOf(pool.replica)} stops, or the key changes in its configuration.`}
      </Note>
    </Dialog>
  );
}

export function PauseAndResize({ pool }: { pool: Member }) {
  const paused = !pool.settings.paused;
  async function toggle(): Promise<string> {
    await update(pool, { paused });
    return `${pool.name} is ${paused ? "paused" : "resumed"}${isShared(pool) ? " on every replica" : ""}.`;
  }
  return (
    <>
      <ActionButton act={toggle}>{paused ? "Pause" : "Resume"}</ActionButton>
      <DialogButton label="Resize">
        <ResizeDialog pool={pool} />
      </DialogButton>
    </>
  );
}

function fateOfWaitingTasks(pool: Member, members: Members): string {
  const waiting = `${count(pool.queueDepth)} queued and ${plural(pool.scheduledTaskCount, "scheduled task")}`;
  if (!isShared(pool))
    return `It also runs its ${waiting}, even if it is paused, and waits for their delays and retries. A pool of remote workers needs a connected worker for that.`;
  return members.filter(isRunning).length > 1
    ? `Its ${waiting} stay in PostgreSQL, for the other replicas to run.`
    : `Its ${waiting} stay in PostgreSQL. No other replica runs this pool, so they wait until one starts.`;
}

function DrainDialog(props: { pool: Member; members: Members }) {
  const [pool] = useState(props.pool);
  async function drain(): Promise<string> {
    await callReplica(pool.replica.instance, "Shutdown", { pool: pool.name });
    return `${pool.name} is draining.`;
  }
  return (
    <Dialog title={`Drain ${pool.name}?`} action="Drain for good" isFinal act={drain}>
      <p>On {nameOf(pool.replica)}, the pool refuses all new tasks, and finishes those that run.</p>
      <p>{fateOfWaitingTasks(pool, props.members)}</p>
      <p>Only a restart of that server undoes this.</p>
    </Dialog>
  );
}

export const Drain = (props: { pool: Member; members: Members }) => (
  <DialogButton label="Drain">
    <DrainDialog {...props} />
  </DialogButton>
);
