// Every pool at a glance, and one in full.

import { type Fleet, useFleet } from "../../hooks/fleet";
import { useSession } from "../../hooks/session";
import { type Address, poolAddress } from "../../logic/address";
import { count, duration, plural, rate, word } from "../../logic/format";
import { distinct } from "../../logic/lists";
import {
  isRunning,
  isShared,
  type Members,
  nameOf,
  poolsOf,
  stateOf,
  threadLimit,
} from "../../logic/pools";
import type { Pool } from "../../server/messages";
import { Actions, Card, Facts, Meter, Table } from "../../widgets/layout";
import { Badge, Loaded, Problem } from "../../widgets/text";
import { Drain, PauseAndResize } from "./controls";
import { PoolCharts, PoolFigures } from "./figures";
import { PoolPicture } from "./picture";
import { Workers } from "./workers";

const handlersOf = (members: Members): string[] =>
  distinct(members.flatMap((pool) => pool.handlers));

const Badges = ({ members }: { members: Members }) => (
  <>
    {distinct(members.map(stateOf)).map((text) => (
      <Badge key={text} text={text} />
    ))}
    {members[0].settings.durable && <Badge text={isShared(members[0]) ? "shared" : "durable"} />}
    {members.length > 1 && <Badge text={plural(members.length, "replica")} />}
  </>
);

const Now = ({ members, fleet }: { members: Members; fleet: Fleet }) => (
  <>
    <PoolPicture members={members} />
    <PoolFigures members={members} />
    <PoolCharts name={members[0].name} history={fleet.history} />
  </>
);

function storageOf(pool: Pool): string {
  if (!pool.journalId) return isShared(pool) ? "in PostgreSQL" : "in memory";
  return pool.settings.durable ? "on disk" : "on disk, unless their caller waits";
}

function Settings({ members }: { members: Members }) {
  const [pool] = members;
  const { perKey, ...settings } = pool.settings;
  const limit = (value: number | string | undefined, format: (given: number) => string) =>
    Number(value) > 0 && format(Number(value));
  return (
    <Card title="Settings" aside={members.length > 1 && <small>of {nameOf(pool.replica)}</small>}>
      <Facts
        of={{
          Handlers: handlersOf(members).join(", ") || "none",
          "Tasks are kept": storageOf(pool),
          Order: word(settings.queueOrder, "QUEUE_ORDER_"),
          Growth: settings.adaptive ? "adaptive" : word(settings.growth, "GROWTH_"),
          "When full": word(settings.rejection, "REJECTION_POLICY_"),
          Rate: limit(settings.rate, rate),
          "Most running": limit(settings.maxRunning, count),
          "Longest wait": limit(parseFloat(settings.maxQueueDelay ?? ""), duration),
          "Rate for a key": limit(perKey?.rate, rate),
          "Most running for a key": limit(perKey?.maxRunning, count),
          "Most queued for a key": limit(perKey?.maxQueued, count),
        }}
      />
    </Card>
  );
}

function MembersCard({ members }: { members: Members }) {
  const { isAdmin } = useSession();
  return (
    <Card title="Replicas">
      <Table
        label="Replicas"
        rows={members}
        keyOf={({ replica }) => replica.instance}
        columns={{
          Replica: ({ replica }) => nameOf(replica),
          State: (pool) => <Badge text={stateOf(pool)} />,
          "Busy threads": (pool) => (
            <Meter value={pool.activeCount} most={threadLimit(pool)}>
              {count(pool.activeCount)} of {count(threadLimit(pool))}
            </Meter>
          ),
          Running: (pool) => count(pool.runningTaskCount),
          Queued: !isShared(members[0]) && ((pool) => count(pool.queueDepth)),
          Attempts: (pool) => count(pool.completedTaskCount),
          Actions:
            isAdmin &&
            ((pool) =>
              isRunning(pool) && (
                <Actions>
                  {!isShared(pool) && <PauseAndResize pool={pool} />}
                  <Drain pool={pool} members={members} />
                </Actions>
              )),
        }}
      />
    </Card>
  );
}

function OnePool({ name, fleet }: { name: string; fleet: Fleet }) {
  const { isAdmin } = useSession();
  const members = poolsOf(fleet.replicas).find(([pool]) => pool.name === name);
  const running = members?.find(isRunning);
  const isAlone = members?.length === 1;
  return (
    <>
      <div className="title">
        <h1>{name}</h1>
        {members && <Badges members={members} />}
        {isAdmin && members && running && (isAlone || isShared(running)) && (
          <Actions>
            <PauseAndResize pool={running} />
            {isAlone && <Drain pool={running} members={members} />}
          </Actions>
        )}
      </div>
      {members ? (
        <>
          <Card title="Now">
            <Now members={members} fleet={fleet} />
          </Card>
          {!isAlone && <MembersCard members={members} />}
          <Workers members={members} />
          <Settings members={members} />
        </>
      ) : (
        <Problem>There is no such pool.</Problem>
      )}
    </>
  );
}

export const PoolPage = ({ name }: Address) => (
  <Loaded reading={useFleet()}>{(fleet) => <OnePool name={name} fleet={fleet} />}</Loaded>
);

function Summary({ members, fleet }: { members: Members; fleet: Fleet }) {
  const { name } = members[0];
  const handlers = handlersOf(members).join(", ");
  const aside = (
    <>
      <Badges members={members} />
      <small>{handlers || "no handlers"}</small>
    </>
  );
  return (
    <Card title={<a href={poolAddress(name)}>{name}</a>} aside={aside}>
      {handlers && <Now members={members} fleet={fleet} />}
    </Card>
  );
}

export const PoolsPage = () => (
  <>
    <h1>Pools</h1>
    <Loaded reading={useFleet()}>
      {(fleet) =>
        poolsOf(fleet.replicas).map((members) => (
          <Summary key={members[0].name} members={members} fleet={fleet} />
        ))
      }
    </Loaded>
  </>
);
