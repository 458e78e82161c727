// The first page: is anything wrong?

import { type Fleet, useFleet } from "../../hooks/fleet";
import { type Reading, useReading } from "../../hooks/use_reading";
import { address } from "../../logic/address";
import { plural } from "../../logic/format";
import { type Concern, concernsOf, failuresAddress } from "../../logic/health";
import { groups } from "../../logic/lists";
import { explain } from "../../server/errors";
import { Card } from "../../widgets/layout";
import { Loaded, Note } from "../../widgets/text";
import { type Failures, readFailures, RecentFailures } from "./failures";
import { Handlers } from "./handlers";

const FRESH_MINUTES = 15;

/** An invalid input is its caller's fault, and a task that was rerun has been seen to. */
function failureConcerns({ data, error }: Reading<Failures>): Concern[] {
  if (error !== undefined)
    return [
      {
        subject: "Tasks",
        href: address("tasks"),
        text: `They cannot be listed: ${explain(error)}`,
      },
    ];
  const fresh = (data?.tasks ?? []).filter(
    ({ endTime = "", wasRerun, failure }) =>
      Date.parse(endTime) > Date.now() - FRESH_MINUTES * 60_000 &&
      !wasRerun &&
      failure?.reason !== "INVALID_INPUT",
  );
  return groups(fresh, ({ handler }) => handler).map((tasks) => ({
    subject: `Handler ${tasks[0].handler}`,
    href: failuresAddress(tasks[0].handler),
    text: `${data?.isAll ? "" : "At least "}${plural(tasks.length, "task")} failed in the last ${FRESH_MINUTES} minutes.`,
  }));
}

function Concerns({ fleet, failures }: { fleet: Fleet; failures: Reading<Failures> }) {
  const concerns = [...concernsOf(fleet.replicas), ...failureConcerns(failures)];
  if (fleet.refusal)
    concerns.unshift({ subject: "The database", href: address("replicas"), text: fleet.refusal });
  if (concerns.length === 0) {
    return (
      <Card
        title={
          failures.data ? <span className="toned good">Nothing needs attention</span> : "Checking…"
        }
      >
        {failures.data && (
          <Note>Every pool takes tasks, and none has waited for a minute or has just failed.</Note>
        )}
      </Card>
    );
  }
  return (
    <Card title={<span className="toned bad">Needs attention</span>}>
      <ul className="concerns">
        {groups(concerns, ({ subject }) => subject).map((same) => (
          <li key={same[0].subject}>
            <a href={same[0].href}>{same[0].subject}</a>: {same.map(({ text }) => text).join(" ")}
          </li>
        ))}
      </ul>
    </Card>
  );
}

export function OverviewPage() {
  const failures = useReading(readFailures, 5000);
  return (
    <>
      <h1>Overview</h1>
      <Loaded reading={useFleet()}>
        {(fleet) => (
          <>
            <Concerns fleet={fleet} failures={failures} />
            <Handlers {...fleet} />
          </>
        )}
      </Loaded>
      <Card title="Failures in the last day">
        <Loaded reading={failures}>{(found) => <RecentFailures {...found} />}</Loaded>
      </Card>
    </>
  );
}
