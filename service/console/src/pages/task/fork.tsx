// A fork as a tree. A branch is read only while it is open.

import { useCallback, useState } from "react";
import { useReading } from "../../hooks/use_reading";
import { address } from "../../logic/address";
import { count } from "../../logic/format";
import { ENDED_BADLY, stateQuery } from "../../logic/task_filter";
import { listTasks, overNetwork, request, taskPath } from "../../server/api";
import type { Children, Task } from "../../server/messages";
import { Card, Meter, ProgressMeter } from "../../widgets/layout";
import { failureText, Loaded, StateBadge, TaskLink } from "../../widgets/text";

const MOST_SHOWN = 50;
const PERIOD_MS = 1500;

const periodFor = (task: Task): number | undefined => (task.endTime ? undefined : PERIOD_MS);

function Ended({ id, total, succeeded, failed }: Children & { id: string }) {
  const failures = address("tasks", { parent: id, state: stateQuery(...ENDED_BADLY) });
  return (
    <>
      <Meter value={succeeded + failed} most={total}>
        {count(succeeded)} of {count(total)} succeeded
      </Meter>
      {failed > 0 && <a href={failures}>{count(failed)} did not</a>}
    </>
  );
}

function Node({ task }: { task: Task }) {
  const [isOpen, setOpen] = useState(false);
  const { id, children, progress, failure } = task;
  return (
    <li>
      <div className="node">
        <StateBadge state={task.state} />
        <strong>{task.handler}</strong>
        <TaskLink id={id} />
        {children && <Ended id={id} {...children} />}
        {!children && progress && !task.endTime && <ProgressMeter {...progress} />}
        {children && (
          <button aria-expanded={isOpen} onClick={() => setOpen(!isOpen)}>
            {isOpen ? "Hide children" : "Show children"}
          </button>
        )}
        {failure && <small className="prose clamped">{failureText(failure)}</small>}
      </div>
      {isOpen && <Branch parent={task} />}
    </li>
  );
}

function Branch({ parent }: { parent: Task }) {
  const { id } = parent;
  const read = useCallback(
    (signal: AbortSignal) => listTasks({ filter: { parentId: id }, pageSize: MOST_SHOWN }, signal),
    [id],
  );
  return (
    <Loaded reading={useReading(read, periodFor(parent))}>
      {({ tasks, nextPageToken }) => (
        <ul className="tree">
          {tasks.map((task) => (
            <Node key={task.id} task={task} />
          ))}
          {tasks.length === 0 && <li>No child is retained.</li>}
          {nextPageToken && (
            <li>
              These are the first {MOST_SHOWN}.{" "}
              <a href={address("tasks", { parent: id })}>List all</a>
            </li>
          )}
        </ul>
      )}
    </Loaded>
  );
}

/** A task stays RUNNING when it forks, so no event tells of its children. */
export function ForkCard({ task }: { task: Task }) {
  const { id } = task;
  const isRunning = task.state === "TASK_STATE_RUNNING";
  const read = useCallback(
    async (signal: AbortSignal) => {
      if (!isRunning) return undefined;
      const response = await request(taskPath(id), { signal });
      return ((await overNetwork(response.json())) as Pick<Task, "children">).children;
    },
    [id, isRunning],
  );
  const children = useReading(read, periodFor(task)).data ?? task.children;
  if (!children) return null;
  return (
    <Card title="Children" aside={<Ended id={id} {...children} />}>
      <Branch parent={task} />
    </Card>
  );
}
