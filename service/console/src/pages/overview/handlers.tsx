// Each handler's rate, failures and latency.

import type { Fleet } from "../../hooks/fleet";
import { address, poolAddress } from "../../logic/address";
import { count, duration, rate } from "../../logic/format";
import { failuresAddress, type HandlerFigures, handlerFigures } from "../../logic/health";
import { quantile, secondsIn } from "../../logic/history";
import { Sparkline } from "../../widgets/chart";
import { Card, Table } from "../../widgets/layout";
import { Note } from "../../widgets/text";

function FailingShare({ recentlyEnded, recentlyFailed }: HandlerFigures) {
  if (recentlyFailed === 0) return recentlyEnded > 0 && "0%";
  const percent = (100 * recentlyFailed) / recentlyEnded;
  return <span className="toned bad">{percent < 0.1 ? "< 0.1" : count(percent)}%</span>;
}

const Trend = ({ rates, failureRates, recentlyFailed }: HandlerFigures) => (
  <Sparkline
    series={[
      { tone: "bad", values: recentlyFailed > 0 ? failureRates : [] },
      { tone: "busy", values: rates },
    ]}
  />
);

export function Handlers({ replicas, history }: Fleet) {
  const period = duration(Math.max(Math.round(secondsIn(history)), 1));
  return (
    <Card title="Handlers">
      <Table
        label="Handlers"
        rows={handlerFigures(replicas, history)}
        keyOf={({ name }) => name}
        columns={{
          Handler: ({ name }) => <a href={address("tasks", { handler: name })}>{name}</a>,
          Pool: ({ pool }) => <a href={poolAddress(pool)}>{pool}</a>,
          Rate: (handler) => rate(handler.rate),
          Trend: (handler) => <Trend {...handler} />,
          Failing: (handler) => <FailingShare {...handler} />,
          "Median run": ({ runTimes }) => quantile(runTimes, 0.5),
          "95% run": ({ runTimes }) => quantile(runTimes, 0.95),
          "95% wait": ({ queueTimes }) => quantile(queueTimes, 0.95),
          Succeeded: ({ succeeded }) => count(succeeded),
          Failed: ({ name, failed }) =>
            failed > 0 ? <a href={failuresAddress(name)}>{count(failed)}</a> : "0",
        }}
      />
      <Note>
        The rate, the failing share and the times cover the last {period}. The two counts, and an
        idle handler's times, go back to the server's start.
      </Note>
    </Card>
  );
}
