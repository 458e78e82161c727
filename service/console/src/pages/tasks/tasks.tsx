// Finding tasks. The filter is in the address, so that a search can be shared.

import { useCallback, useState } from "react";
import { useSession } from "../../hooks/session";
import { navigate } from "../../hooks/use_address";
import { readAgain, useReading } from "../../hooks/use_reading";
import { type Address, address, type Query } from "../../logic/address";
import { duration, secondsBetween } from "../../logic/format";
import { filterOf, formOf, queryOf } from "../../logic/task_filter";
import { listTasks } from "../../server/api";
import type { Task } from "../../server/messages";
import { Actions, Card, Table } from "../../widgets/layout";
import { Loaded, Note, StateBadge, TaskLink, Time } from "../../widgets/text";
import { BulkButtons } from "./bulk";
import { FilterForm } from "./filter_form";

const PAGE_SIZE = 50;

const Rows = ({ tasks }: { tasks: Task[] }) => (
  <Table
    label="Tasks"
    rows={tasks}
    keyOf={({ id }) => id}
    columns={{
      Id: ({ id }) => <TaskLink id={id} />,
      State: ({ state, wasRerun }) => (
        <>
          <StateBadge state={state} />
          {wasRerun && <small> rerun</small>}
        </>
      ),
      Handler: ({ handler }) => handler,
      // A named client's key is its name.
      Key:
        tasks.some(({ key, client }) => key !== client) &&
        (({ key }) => key && <span className="prose clamped">{key}</span>),
      Client: tasks.some(({ client }) => client) && (({ client }) => client),
      Made: ({ createTime }) => <Time of={createTime} />,
      Attempts: ({ attemptCount }) => attemptCount,
      "Run time": ({ startTime, endTime }) =>
        startTime && endTime && duration(secondsBetween(startTime, endTime)),
      Failure: ({ failure }) => failure && <code title={failure.message}>{failure.reason}</code>,
    }}
  />
);

function Results({ query, isEdited }: { query: Query; isEdited: boolean }) {
  const { isAdmin } = useSession();
  const isFiltered = Object.keys(filterOf(query)).length > 0;
  const page = useReading(
    useCallback(
      (signal) =>
        listTasks(
          {
            filter: filterOf(query),
            pageSize: PAGE_SIZE,
            pageToken: query.after,
            newestFirst: true,
          },
          signal,
        ),
      [query],
    ),
  );
  const older = page.data?.nextPageToken;
  const actions = (
    <Actions>
      {isAdmin && isEdited && <small>Press Find before you change the tasks that match.</small>}
      {/* The key closes a dialog when the address changes. */}
      {isAdmin && isFiltered && !isEdited && <BulkButtons key={address("", query)} query={query} />}
      <button onClick={readAgain}>Refresh</button>
    </Actions>
  );
  return (
    <Card title="Newest first" aside={actions}>
      <Loaded reading={page}>
        {({ tasks }) =>
          tasks.length > 0 ? (
            <Rows tasks={tasks} />
          ) : (
            <Note>{isFiltered ? "No task matches." : "There are no tasks yet."}</Note>
          )
        }
      </Loaded>
      <Actions>
        {query.after && <a href={address("tasks", { ...query, after: "" })}>Newest</a>}
        {older && <a href={address("tasks", { ...query, after: older })}>Older</a>}
      </Actions>
    </Card>
  );
}

export function TasksPage({ query }: Address) {
  // An edit holds only for the address at which it was made.
  const [edit, setEdit] = useState({ query, form: formOf(query) });
  const form = edit.query === query ? edit.form : formOf(query);
  const target = address("tasks", queryOf(form, query));

  function find(): void {
    if (target === location.hash) readAgain();
    else navigate(target);
  }
  function clear(): void {
    setEdit({ query, form: formOf({}) });
    navigate(address("tasks"));
  }

  return (
    <>
      <h1>Tasks</h1>
      <FilterForm
        form={form}
        onEdit={(next) => setEdit({ query, form: next })}
        onFind={find}
        onClear={clear}
      />
      <Results
        query={query}
        isEdited={target !== address("tasks", queryOf(formOf(query), query))}
      />
    </>
  );
}
