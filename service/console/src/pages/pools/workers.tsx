// A pool's workers, on all its replicas.

import { useSession } from "../../hooks/session";
import { count, plural, size } from "../../logic/format";
import { groups } from "../../logic/lists";
import { isRunning, type Members, nameOf } from "../../logic/pools";
import { callReplica } from "../../server/api";
import type { Replica, Worker } from "../../server/messages";
import { Dialog, DialogButton } from "../../widgets/dialog";
import { Actions, Card, Meter, Table } from "../../widgets/layout";
import { Badge, Note, Time } from "../../widgets/text";

const MOST_ROWS = 200;

type Row = Worker & { replica: Replica };

const shortVersion = ({ version }: Worker): string =>
  /^[0-9a-f]{32,}$/.test(version) ? version.slice(0, 12) : version || "none";

function Restart({ members, handler }: { members: Members; handler: string }) {
  async function restart(): Promise<string> {
    for (const { replica } of members.filter(isRunning))
      await callReplica(replica.instance, "RestartWorkers", { handler });
    return `The workers of ${handler} are replaced.`;
  }
  return (
    <DialogButton label="Restart workers">
      <Dialog title={`Restart the workers of ${handler}?`} action="Restart" act={restart}>
        <p>
          Each is replaced once its successor is ready. If the first cannot start, the old ones
          stay.
          {members.length > 1 && " The replicas take turns."}
        </p>
      </Dialog>
    </DialogButton>
  );
}

export function Workers({ members }: { members: Members }) {
  const { isAdmin } = useSession();
  const rows = members.flatMap(({ workers, replica }) =>
    workers.map((each): Row => ({ ...each, replica })),
  );
  if (!rows[0]) return null;
  const isRemote = rows[0].name !== "";
  const versions = groups(rows, shortVersion).map(
    (same) => `${plural(same.length, "worker")} of version ${shortVersion(same[0])}`,
  );
  const aside = isRemote ? (
    <small>{versions.join(", ")}</small>
  ) : (
    isAdmin &&
    members.some(isRunning) && (
      <Actions>
        <Restart members={members} handler={rows[0].handler} />
      </Actions>
    )
  );
  return (
    <Card title={isRemote ? "Remote workers" : "Workers"} aside={aside}>
      <Table
        label="Workers"
        rows={rows.slice(0, MOST_ROWS)}
        keyOf={({ replica, name, pid }) => [replica.instance, name, pid].join()}
        columns={{
          Host: isRemote && (({ host }) => host),
          Handler: !isRemote && (({ handler }) => handler),
          Replica: members.length > 1 && (({ replica }) => nameOf(replica)),
          Process: ({ pid }) => pid,
          Version: isRemote && ((row) => <code title={row.version}>{shortVersion(row)}</code>),
          State: ({ ready }) => <Badge text={ready ? "ready" : "not ready"} />,
          [isRemote ? "Connected" : "Started"]: ({ startTime }: Row) => <Time of={startTime} />,
          Tasks: ({ completedTaskCount }) => count(completedTaskCount),
          // Only the replica that answers measures its workers.
          Memory: !isRemote && members.length === 1 && (({ residentSize }) => size(residentSize)),
          Load:
            isRemote &&
            (({ runningTaskCount, slotCount }) => (
              <Meter value={runningTaskCount} most={slotCount}>
                {count(runningTaskCount)} in {plural(slotCount, "slot")}
              </Meter>
            )),
        }}
      />
      {rows.length > MOST_ROWS && (
        <Note>
          These are the first {MOST_ROWS} of {count(rows.length)}.
        </Note>
      )}
    </Card>
  );
}
