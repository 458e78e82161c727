// A task's output: its start as it comes, and all of it as a download.

import { useCallback, useMemo } from "react";
import { useReading } from "../../hooks/use_reading";
import { contentOf, extensionOf, SHOWN_BYTES } from "../../logic/content";
import { size } from "../../logic/format";
import { listHandlers, overNetwork, request, taskPath } from "../../server/api";
import { explain } from "../../server/errors";
import type { Task } from "../../server/messages";
import { storedToken } from "../../server/token";
import { Card } from "../../widgets/layout";
import { Preview } from "../../widgets/preview";
import { Note, Problem } from "../../widgets/text";

const LARGEST_IMAGE = 16 * 1024 * 1024;

/**
 * The browser saves the answer to a form as it comes, and shows its progress. If the server refuses,
 * the refusal opens in a tab of its own.
 */
function Download({ task, guess }: { task: Task; guess: string }) {
  const handlers = useReading(listHandlers);
  if (!handlers.data && handlers.error === undefined) return null;
  const handler = handlers.data?.find(({ name }) => name === task.handler);
  const extension = extensionOf(handler?.contentType ?? "") ?? guess;
  const name = `${task.handler}-${task.id}.${extension}`.replace(/[^\w.-]/g, "_");
  return (
    <form
      className="actions"
      method="post"
      action={`${taskPath(task.id)}/download`}
      target="_blank"
    >
      <input type="hidden" name="filename" value={name} />
      <input type="hidden" name="access_token" value={storedToken() ?? ""} />
      <button>Download {size(task.outputSize)}</button>
    </form>
  );
}

export function OutputCard({ task, head }: { task: Task; head: Uint8Array }) {
  const { id } = task;
  const hasSucceeded = task.state === "TASK_STATE_SUCCEEDED";
  const isWhole = hasSucceeded && head.length === Number(task.outputSize);
  const content = useMemo(() => contentOf(head, isWhole), [head, isWhole]);
  const needsAll =
    hasSucceeded && content.kind === "image" && Number(task.outputSize) <= LARGEST_IMAGE;
  const all = useReading(
    useCallback(
      async (signal) => {
        if (!needsAll) return undefined;
        const response = await request(`${taskPath(id)}/output`, { signal });
        return new Uint8Array(await overNetwork(response.arrayBuffer()));
      },
      [id, needsAll],
    ),
  );

  if (task.endTime && !hasSucceeded) return null;
  return (
    <Card
      title="Output"
      aside={
        hasSucceeded &&
        (isWhole || head.length > 0) && <Download task={task} guess={content.extension} />
      }
    >
      {all.error !== undefined && <Problem>{explain(all.error)}</Problem>}
      {head.length === 0 ? (
        <Note>{isWhole ? "It is empty." : "None yet."}</Note>
      ) : (
        <Preview
          label="Output"
          content={content}
          bytes={all.data}
          isCut={!isWhole && head.length === SHOWN_BYTES}
        />
      )}
    </Card>
  );
}
