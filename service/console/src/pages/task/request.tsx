// What a task was asked to do. The server keeps that until the task succeeds.

import { useCallback, useMemo, useState } from "react";
import { useObjectUrl } from "../../hooks/use_object_url";
import { useReading } from "../../hooks/use_reading";
import { bytesOf, contentOf, extensionOf, SHOWN_BYTES } from "../../logic/content";
import { size } from "../../logic/format";
import { call } from "../../server/api";
import type { Task } from "../../server/messages";
import { Actions, Card, Facts } from "../../widgets/layout";
import { Preview } from "../../widgets/preview";
import { Loaded, Note } from "../../widgets/text";

function Kept({ id, payload, params, contentType }: NonNullable<Task["request"]> & { id: string }) {
  const bytes = useMemo(() => bytesOf(payload), [payload]);
  const content = useMemo(() => contentOf(bytes, true), [bytes]);
  const url = useObjectUrl(bytes);
  const shownParams = Object.entries(params).map(
    ([name, value]) => [name, value ? <code>{value}</code> : <small>empty</small>] as const,
  );
  return (
    <>
      {shownParams.length > 0 && <Facts of={Object.fromEntries(shownParams)} />}
      {bytes.length === 0 ? (
        <Note>The payload is empty.</Note>
      ) : (
        <>
          <Preview
            label="Payload"
            content={content}
            bytes={bytes}
            isCut={bytes.length > SHOWN_BYTES}
          />
          <Actions>
            <a
              href={url}
              download={`payload-${id}.${extensionOf(contentType) ?? content.extension}`}
            >
              Save the payload
            </a>
            <small>
              {size(bytes.length)} {contentType && `of ${contentType}`}
            </small>
          </Actions>
        </>
      )}
    </>
  );
}

function Request({ id }: { id: string }) {
  const read = useCallback(
    (signal: AbortSignal) => call<{ task: Task }>("GetTask", { id, withRequest: true }, signal),
    [id],
  );
  return (
    <Loaded reading={useReading(read)}>
      {({ task: { request } }) =>
        request ? (
          <Kept id={id} {...request} />
        ) : (
          <Note>The server has not kept the request, or it is too large to show.</Note>
        )
      }
    </Loaded>
  );
}

/** A payload may be large, so that of an unfinished task is read only on demand. */
export function RequestCard({ task }: { task: Task }) {
  const [isWanted, setWanted] = useState(false);
  if (task.state === "TASK_STATE_SUCCEEDED") return null;
  const toggle = !task.endTime && (
    <Actions>
      <button onClick={() => setWanted(!isWanted)}>{isWanted ? "Hide" : "Show"}</button>
    </Actions>
  );
  return (
    <Card title="Request" aside={toggle}>
      {(isWanted || task.endTime) && <Request id={task.id} />}
    </Card>
  );
}
