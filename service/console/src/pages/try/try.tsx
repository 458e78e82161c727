// Trying a handler.

import { useState } from "react";
import { useSession } from "../../hooks/session";
import { useAction } from "../../hooks/use_action";
import { navigate } from "../../hooks/use_address";
import { useReading } from "../../hooks/use_reading";
import { useTask } from "../../hooks/use_task";
import { type Address, address } from "../../logic/address";
import { argumentsOf, findUnreadable } from "../../logic/schema_form";
import { argumentsBody, asRequest, pathOf, plainBody } from "../../logic/submission";
import { listHandlers, request } from "../../server/api";
import type { Handler } from "../../server/messages";
import { Field, Form } from "../../widgets/controls";
import { Actions, Card } from "../../widgets/layout";
import { Loaded, Note, Problem, StateBadge, TaskLink } from "../../widgets/text";
import { OutputCard } from "../task/output";
import { Status, WatchError } from "../task/task";
import { CurlCard } from "./curl";
import { type Draft, useDrafts } from "./drafts";
import { ArgumentField, FileField, ParamField } from "./fields";

function LastRun({ id }: { id: string }) {
  const { task, output, error } = useTask(id);
  const aside = (
    <>
      <span role="status">{task && <StateBadge state={task.state} />}</span>
      <TaskLink id={id} />
    </>
  );
  return (
    <>
      <Card title="Last run" aside={aside}>
        <WatchError error={error} task={task} />
        {task && <Status task={task} />}
      </Card>
      {task && <OutputCard task={task} head={output} />}
    </>
  );
}

const HandlerField = ({ handlers, chosen }: { handlers: Handler[]; chosen: Handler }) => (
  <Field label="Handler" hint={chosen.description}>
    <select
      value={chosen.name}
      onChange={(event) => navigate(address("try", { handler: event.target.value }))}
    >
      {handlers.map(({ name, kind, app }) => (
        <option key={name} value={name}>
          {name} ({app ? `app ${app}` : kind})
        </option>
      ))}
    </select>
  </Field>
);

function Trial({ handlers, handler }: { handlers: Handler[]; handler: Handler }) {
  const drafts = useDrafts();
  const { params, values, isRaw, text, file, taskId } = drafts.draftOf(handler.name);
  const edit = (change: Partial<Draft>): void => drafts.edit(handler.name, change);
  const [problem, setProblem] = useState({ handler: "", text: "" });
  const complain = (why: string): void => setProblem({ handler: handler.name, text: why });
  const { run, isBusy } = useAction(complain);

  const declared = argumentsOf(handler.inputSchema);
  const fields = isRaw ? undefined : declared;
  const path = pathOf(handler, params);
  const body = fields ? argumentsBody(fields, values) : plainBody(handler, text, file);

  async function submit(): Promise<string> {
    complain("");
    const unreadable = fields && findUnreadable(fields, values);
    if (unreadable)
      throw new Error(
        `${unreadable.name} is not ${unreadable.kind === "number" ? "a number" : "JSON"}.`,
      );
    const sent = asRequest(body);
    const headers = { ...sent.headers, Prefer: "respond-async" };
    const response = await request(path, { method: "POST", headers, body: sent.body });
    edit({ taskId: response.headers.get("Threadmill-Task-Id") ?? undefined });
    return "";
  }
  const toggleRaw = (): void =>
    edit({ isRaw: !isRaw, text: text || (body.kind === "text" ? body.text : "") });

  return (
    <div className="columns">
      <Form className="card" onSubmit={() => run(submit)}>
        <HandlerField handlers={handlers} chosen={handler} />
        {handler.params.map((param) => (
          <ParamField
            key={param.name}
            param={param}
            value={params[param.name]}
            onChange={(value) => edit({ params: { ...params, [param.name]: value } })}
          />
        ))}
        {fields?.map((argument) => (
          <ArgumentField
            key={argument.name}
            argument={argument}
            value={values[argument.name]}
            onChange={(value) => edit({ values: { ...values, [argument.name]: value } })}
          />
        ))}
        {!fields && (
          <>
            <Field
              label={`Payload, as ${handler.app ? "JSON" : "text"}`}
              hint={file && "The file is sent instead."}
            >
              <textarea
                rows={5}
                spellCheck={false}
                value={text}
                onChange={(event) => edit({ text: event.target.value })}
              />
            </Field>
            <FileField
              label="Or as a file"
              file={file}
              onChange={(chosen) => edit({ file: chosen })}
            />
          </>
        )}
        {problem.handler === handler.name && problem.text && <Problem>{problem.text}</Problem>}
        <Actions>
          <button className="primary" aria-disabled={isBusy}>
            {isBusy ? "Sending…" : "Run"}
          </button>
          {declared && (
            <button type="button" onClick={toggleRaw}>
              {isRaw ? "Use the form" : "Write JSON"}
            </button>
          )}
        </Actions>
      </Form>
      <div>
        {taskId && <LastRun key={taskId} id={taskId} />}
        <CurlCard handler={handler} path={path} body={body} />
      </div>
    </div>
  );
}

export function TryPage({ query }: Address) {
  const { maySubmit } = useSession();
  const { latest } = useDrafts();
  const reading = useReading(listHandlers);

  function trial(handlers: Handler[]) {
    const named = (wanted?: string) => handlers.find(({ name }) => name === wanted);
    const handler = query.handler ? named(query.handler) : (named(latest) ?? handlers[0]);
    if (handler) return <Trial handlers={handlers} handler={handler} />;
    return <Problem>There is no handler {query.handler ?? "yet"}.</Problem>;
  }

  return (
    <>
      <h1>Try a handler</h1>
      {maySubmit ? (
        <Loaded reading={reading}>{trial}</Loaded>
      ) : (
        <Note>This token may only read.</Note>
      )}
    </>
  );
}
