// One task, live.

import { useCallback } from "react";
import { useSession } from "../../hooks/session";
import { useReading } from "../../hooks/use_reading";
import { useTask } from "../../hooks/use_task";
import { type Address, address, poolAddress } from "../../logic/address";
import { duration, secondsBetween } from "../../logic/format";
import { listTasks } from "../../server/api";
import { explain, mayPass } from "../../server/errors";
import type { Task } from "../../server/messages";
import { Card, Facts, ProgressMeter, Table } from "../../widgets/layout";
import { failureText, Loaded, Note, Problem, StateBadge, TaskLink, Time } from "../../widgets/text";
import { TaskControls } from "./controls";
import { ForkCard } from "./fork";
import { LogCard } from "./log";
import { OutputCard } from "./output";
import { RequestCard } from "./request";

function Timeline({ task }: { task: Task }) {
  const { createTime, startTime, dueTime, endTime } = task;
  const stamps = { Made: createTime, "Last started": startTime, Due: dueTime, Ended: endTime };
  const steps = Object.entries(stamps).flatMap(([name, stamp]) => (stamp ? { name, stamp } : []));
  return (
    <ol className="timeline">
      {steps.map(({ name, stamp }, i) => (
        <li key={name}>
          <strong>{name}</strong>
          <Time of={stamp} />
          {i > 0 && (
            <small>{duration(secondsBetween(steps[i - 1]?.stamp ?? stamp, stamp))} later</small>
          )}
        </li>
      ))}
    </ol>
  );
}

/** Why the task has not succeeded so far, and how far it has got. */
export function Status({ task: { failure, progress, endTime } }: { task: Task }) {
  return (
    <>
      {failure && <p className="problem">{failureText(failure)}</p>}
      {progress && !endTime && <ProgressMeter {...progress} />}
    </>
  );
}

function RerunLink({ id }: { id: string }) {
  const find = useCallback(
    (signal: AbortSignal) =>
      listTasks({ filter: { rerunOf: id }, pageSize: 1, newestFirst: true }, signal),
    [id],
  );
  return (
    <Loaded reading={useReading(find)}>
      {({ tasks: [rerun] }) =>
        rerun ? <TaskLink id={rerun.id} /> : "a task that is no longer retained"
      }
    </Loaded>
  );
}

function Summary({ task }: { task: Task }) {
  const { isNamedClient } = useSession();
  const alike = (part: "handler" | "key" | "client") =>
    task[part] && <a href={address("tasks", { [part]: task[part] })}>{task[part]}</a>;
  return (
    <Card title="Timeline">
      <Timeline task={task} />
      <Status task={task} />
      <Facts
        of={{
          Handler: alike("handler"),
          Pool: !isNamedClient && <a href={poolAddress(task.pool)}>{task.pool}</a>,
          Key: !isNamedClient && alike("key"),
          Client: !isNamedClient && alike("client"),
          "Request id": task.requestId,
          Thread: task.threadName,
          Parent: task.parentId && <TaskLink id={task.parentId} />,
          "Rerun of": task.rerunOf && <TaskLink id={task.rerunOf} />,
          "Rerun as": task.wasRerun && <RerunLink id={task.id} />,
        }}
      />
    </Card>
  );
}

const Attempts = ({ task: { attempts } }: { task: Task }) => (
  <Card title="Attempts">
    <Table
      label="Attempts"
      rows={attempts}
      keyOf={({ number, startTime }) => `${number} ${startTime}`}
      columns={{
        Attempt: ({ number }) => number,
        Started: ({ startTime }) => <Time of={startTime} />,
        "Run time": ({ startTime, endTime }) => duration(secondsBetween(startTime, endTime)),
        Replica:
          attempts.some(({ instance }) => instance) && (({ instance }) => <code>{instance}</code>),
        Result: ({ failure }) => (
          <span className="prose">{failure ? failureText(failure) : "succeeded"}</span>
        ),
      }}
    />
  </Card>
);

/** What was seen of the task stays, whatever goes wrong later. */
export const WatchError = ({ error, task }: { error?: unknown; task?: Task }) =>
  error !== undefined && (
    <Problem>
      {explain(error)}
      {task && " This is the task as it was last seen."}
      {mayPass(error) && " Trying again…"}
    </Problem>
  );

export function TaskPage({ name: id }: Address) {
  const { seesLogs } = useSession();
  const { task, log, logEnd, output, error } = useTask(id);
  return (
    <>
      <div className="title">
        <h1>
          Task <code>{id}</code>
        </h1>
        <span role="status">{task && <StateBadge state={task.state} />}</span>
        {task && <TaskControls task={task} />}
      </div>
      <WatchError error={error} task={task} />
      {task ? (
        <>
          <Summary task={task} />
          <ForkCard task={task} />
          {task.attempts.length > 0 && <Attempts task={task} />}
          <RequestCard task={task} />
          <OutputCard task={task} head={output} />
          {seesLogs && <LogCard log={log} end={logEnd} />}
        </>
      ) : (
        error === undefined && <Note>Loading…</Note>
      )}
    </>
  );
}
