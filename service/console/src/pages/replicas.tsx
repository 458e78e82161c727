// Every replica with its load, and their journals.

import { type Fleet, useFleet } from "../hooks/fleet";
import { count, duration, rate, size } from "../logic/format";
import { isSilent, rateOf, spansOf } from "../logic/history";
import { distinct, sum } from "../logic/lists";
import { nameOf, stateOf, threadLimit } from "../logic/pools";
import type { Replica } from "../server/messages";
import { Card, Meter, Table } from "../widgets/layout";
import { Badge, Loaded, Note, Problem, Time } from "../widgets/text";

const attemptsOf = ({ pools }: Replica): number => sum(pools, (pool) => pool.completedTaskCount);

function State({ replica }: { replica: Replica }) {
  if (!isSilent(replica))
    return distinct(replica.pools.map(stateOf)).map((text) => <Badge key={text} text={text} />);
  return (
    <>
      <Badge text="silent" /> for {duration(parseFloat(replica.reportAge ?? "0"))}
    </>
  );
}

function Load({ replica }: { replica: Replica }) {
  const pools = replica.pools.filter(({ handlers }) => handlers.length > 0);
  const [busy, most] = [sum(pools, (pool) => pool.activeCount), sum(pools, threadLimit)];
  return (
    <Meter value={busy} most={most}>
      {count(busy)} of {count(most)}
    </Meter>
  );
}

function Replicas({ replicas, history, refusal }: Fleet) {
  const spans = spansOf(history);
  const own = ({ instance }: Replica) => spans.filter(({ first }) => first.instance === instance);
  return (
    <div className="card">
      {refusal && <Problem>The other replicas cannot be listed: {refusal}</Problem>}
      <Table
        label="Replicas"
        rows={replicas}
        keyOf={({ instance }) => instance}
        columns={{
          Host: ({ host }) => host,
          Instance: ({ instance }) => <code>{instance}</code>,
          Version: ({ version }) => version,
          Started: ({ startTime }) => <Time of={startTime} />,
          State: (replica) => <State replica={replica} />,
          "Busy threads": (replica) => <Load replica={replica} />,
          Running: ({ pools }) => count(sum(pools, (pool) => pool.runningTaskCount)),
          Attempts: (replica) => rate(rateOf(own(replica), attemptsOf)),
        }}
      />
      <Note>Replicas know of one another only if they share a PostgreSQL database.</Note>
    </div>
  );
}

function Journals({ replicas }: Fleet) {
  const journals = replicas.flatMap((replica) =>
    replica.journal ? { ...replica.journal, replica } : [],
  );
  return (
    <Card title="Journals">
      {journals.length === 0 ? (
        <Note>No replica has a data_dir, so the tasks of local pools end with their server.</Note>
      ) : (
        <Table
          label="Journals"
          rows={journals}
          keyOf={({ replica }) => replica.instance}
          columns={{
            Replica: ({ replica }) => nameOf(replica),
            State: ({ up }) => <Badge text={up ? "up" : "failing"} />,
            "On disk": (journal) => size(journal.size),
            Results: ({ resultSize, resultSizeLimit }) => (
              <Meter value={Number(resultSize)} most={Number(resultSizeLimit)}>
                {size(resultSize)} of {size(resultSizeLimit)}
              </Meter>
            ),
            Commits: ({ commitCount }) => count(commitCount),
            Errors: ({ errorCount }) => count(errorCount),
            "Tasks with no handler": ({ orphanedTaskCount }) => count(orphanedTaskCount),
          }}
        />
      )}
    </Card>
  );
}

export const ReplicasPage = () => (
  <>
    <h1>Replicas</h1>
    <Loaded reading={useFleet()}>
      {(fleet) => (
        <>
          <Replicas {...fleet} />
          <Journals {...fleet} />
        </>
      )}
    </Loaded>
  </>
);
