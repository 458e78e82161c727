// Changing all the tasks that a search matches, after seeing which and how many.

import { useEffect, useState } from "react";
import type { Reading } from "../../hooks/use_reading";
import type { Query } from "../../logic/address";
import { count, plural, time } from "../../logic/format";
import { describeQuery, filterOf } from "../../logic/task_filter";
import {
  carryOut,
  CHANGES,
  MOST_IDS,
  type Plan,
  planChange,
  type Tally,
  type Verb,
} from "../../server/bulk_change";
import { Dialog, DialogButton } from "../../widgets/dialog";
import { Facts, Meter } from "../../widgets/layout";
import { Loaded, Note } from "../../widgets/text";

const WHICH: Record<Verb, string> = {
  Rerun: "ended without success, and can be run again",
  Wake: "wait for a retry or a delay",
  Cancel: "have not ended",
};

function Planned({ verb, plan }: { verb: Verb; plan: Plan }) {
  const { filter, alreadyRerun, children, refused, refusal } = plan;
  const leftOut = (tasks: number, why: string) =>
    tasks > 0 && (
      <p>
        Left out, {why}: {!filter.ids && "at least "}
        {count(tasks)}.
      </p>
    );
  return (
    <>
      <p>
        Tasks that {WHICH[verb]}: <strong>{count(plan.count)}</strong>.
        {verb === "Cancel" && " Their children are cancelled too. This cannot be undone."}
      </p>
      {leftOut(alreadyRerun, "since a task is rerun only once")}
      {leftOut(children, "since a fork's children are rerun with their parent, or by its id")}
      {refused > 0 && (
        <p>
          {plural(refused, "task")} cannot be rerun: {refusal}.
        </p>
      )}
      {plan.count > 0 && (
        <Note>
          {filter.ids
            ? "No task that comes to match from now on is changed."
            : `More than ${count(MOST_IDS)} match, so this changes any that was made before ${time(filter.createdBefore ?? "")} and matches at that moment.`}
        </Note>
      )}
    </>
  );
}

function outcomeOf(verb: Verb, plan: Plan, { done, refused, refusal }: Tally): string {
  const changed = plan.count + plan.refused - done - refused;
  return [
    `${plural(done, "task")} ${CHANGES[verb].done}.`,
    refused > 0 && `${count(refused)} not: ${refusal}.`,
    changed > 0 && `${count(changed)} no longer matched.`,
  ]
    .filter(Boolean)
    .join(" ");
}

/** It counts once, when it opens. Closing it stops a rerun that waits for room. */
function BulkDialog(props: { verb: Verb; query: Query }) {
  const [{ verb, query }] = useState(props);
  const [closing] = useState(() => new AbortController());
  const [planned, setPlanned] = useState<Reading<Plan>>({});
  const [tally, setTally] = useState<Tally>();
  const plan = planned.data;

  useEffect(() => {
    planChange(verb, filterOf(query), closing.signal).then(
      (data) => setPlanned({ data }),
      (error: unknown) => setPlanned({ error }),
    );
    return () => closing.abort();
  }, [verb, query, closing]);

  async function act(): Promise<string> {
    if (!plan) return "";
    // A press after an error goes on from where that stopped.
    const before = tally?.done ?? 0;
    const total = (now: Tally): Tally => ({ ...now, done: before + now.done });
    const last = total(await carryOut(verb, plan, (now) => setTally(total(now)), closing.signal));
    if (last.refused > plan.refused) throw new Error(outcomeOf(verb, plan, last));
    return outcomeOf(verb, plan, last);
  }

  const action = !!plan?.count && `${verb} ${plural(plan.count, "task")}`;
  return (
    <Dialog
      title={`${verb} the tasks that match`}
      action={action}
      isFinal={verb === "Cancel"}
      act={act}
    >
      <Facts of={Object.fromEntries(describeQuery(query))} />
      <Loaded reading={planned}>{(made) => <Planned verb={verb} plan={made} />}</Loaded>
      {plan && tally && (
        <Meter value={tally.done} most={plan.count}>
          {count(tally.done)} of {count(plan.count)} {CHANGES[verb].done}.
          {tally.isWaiting && " The rest wait for room in the pool. Closing this stops."}
        </Meter>
      )}
    </Dialog>
  );
}

export const BulkButtons = ({ query }: { query: Query }) =>
  (Object.keys(CHANGES) as Verb[]).map((verb) => (
    <DialogButton key={verb} label={`${verb} matching`}>
      <BulkDialog verb={verb} query={query} />
    </DialogButton>
  ));
