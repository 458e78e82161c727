// The schedules, with their next and last runs.

import { useSession } from "../hooks/session";
import { useReading } from "../hooks/use_reading";
import { address, taskAddress } from "../logic/address";
import { call } from "../server/api";
import type { Schedule } from "../server/messages";
import { ActionButton } from "../widgets/controls";
import { Table } from "../widgets/layout";
import { Loaded, Note, Time } from "../widgets/text";

const readSchedules = (signal: AbortSignal) =>
  call<{ schedules: Schedule[] }>("ListSchedules", {}, signal);

async function runNow(name: string): Promise<string> {
  await call("RunSchedule", { name });
  return `A task of ${name} is submitted.`;
}

function Schedules({ schedules }: { schedules: Schedule[] }) {
  const { isAdmin } = useSession();
  if (schedules.length === 0) return <Note>The configuration has no schedules.</Note>;
  return (
    <Table
      label="Schedules"
      rows={schedules}
      keyOf={({ name }) => name}
      columns={{
        Name: ({ name }) => name,
        Handler: ({ handler }) => <a href={address("tasks", { handler })}>{handler}</a>,
        When: ({ when }) => <code>{when}</code>,
        "Next run": ({ nextTime }) => nextTime && <Time of={nextTime} />,
        "Last run": ({ lastTime, lastTaskId }) =>
          lastTime ? (
            <a href={taskAddress(lastTaskId)}>
              <Time of={lastTime} />
            </a>
          ) : (
            "not yet"
          ),
        Action:
          isAdmin && (({ name }) => <ActionButton act={() => runNow(name)}>Run now</ActionButton>),
      }}
    />
  );
}

export const SchedulesPage = () => (
  <>
    <h1>Schedules</h1>
    <div className="card">
      <Loaded reading={useReading(readSchedules, 1000)}>
        {(reply) => <Schedules {...reply} />}
      </Loaded>
    </div>
  </>
);
