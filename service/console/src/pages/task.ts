// One task, live.

import { call, listHandlers, request, taskPath } from "../api";
import { rerun } from "../bulk";
import { ask, attempt } from "../dialog";
import { type Child, h, update } from "../dom";
import { between, size, time } from "../format";
import { isAdmin, maySubmit } from "../live";
import type { Progress, Task } from "../messages";
import type { Page } from "../page";
import { watchTask } from "../task_events";
import { actions, button, card, facts, link, note, problem, stateBadge, table } from "../widgets";

const SHOWN_BYTES = 64 * 1024;
const LARGEST_IMAGE = 16 * 1024 * 1024;

const bytesOf = (base64: string): Uint8Array =>
  Uint8Array.from(atob(base64), (letter) => letter.charCodeAt(0));
const text = (label: string, content: string): HTMLElement =>
  h("pre", { tabindex: 0, role: "group", "aria-label": label }, content);
const isBinary = (decoded: string): boolean => decoded.includes("\0") || decoded.includes("\ufffd");
const failureOf = ({ failure }: Pick<Task, "failure">): string | undefined =>
  failure && `${failure.message} (${failure.reason})`;

/** An untyped blob, so that a browser that is sent to it saves it and never runs it. */
async function outputUrl(task: Task, signal: AbortSignal): Promise<string> {
  const blob = await (await request(`${taskPath(task.id)}/output`, { signal })).blob();
  const url = URL.createObjectURL(blob.slice(0, blob.size, "application/octet-stream"));
  signal.addEventListener("abort", () => {
    URL.revokeObjectURL(url);
  });
  return url;
}

function timeline({ createTime, dueTime, startTime, endTime }: Task): HTMLElement {
  const steps = Object.entries({
    Made: createTime,
    "Last started": startTime,
    Due: dueTime,
    Ended: endTime,
  }).filter((step): step is [string, string] => step[1] !== undefined);
  return h(
    "ol",
    { class: "timeline" },
    steps.map(([name, stamp], i) =>
      h(
        "li",
        {},
        h("strong", {}, name),
        time(stamp),
        i > 0 && h("small", {}, `${between(steps[i - 1]?.[1] ?? stamp, stamp)} later`),
      ),
    ),
  );
}

const attempts = (task: Task): Child =>
  task.attempts.length > 0 &&
  card(
    "Attempts",
    table(
      "Attempts",
      ["Attempt", "Started", "Run time", "Replica", "Result"],
      task.attempts.map((each) => [
        each.number,
        time(each.startTime),
        between(each.startTime, each.endTime),
        h("code", {}, each.instance),
        failureOf(each) ?? "succeeded",
      ]),
    ),
  );

/** What a task that did not succeed was asked to do, if the server still has it. */
async function keptRequest({ id }: Task, signal: AbortSignal): Promise<Child> {
  const { request: kept } = (
    await call<{ task: Task }>("GetTask", { id, withRequest: true }, signal)
  ).task;
  if (!kept) return false;
  const payload = bytesOf(kept.payload);
  const shown = new TextDecoder().decode(payload.subarray(0, SHOWN_BYTES));
  return card(
    "Request",
    facts([...Object.entries(kept.params), ["Payload", size(payload.length)]]),
    shown && !isBinary(shown) && text("Payload", shown),
    isAdmin() && actions(button("Run again…", () => rerun(id))),
  );
}

function cancel(task: Task): void {
  ask({
    title: "Cancel this task?",
    content: "If it is running, it is stopped. This cannot be undone.",
    action: "Cancel the task",
    isFinal: true,
    act: async () => {
      await request(taskPath(task.id), { method: "DELETE" });
      return "The task has ended.";
    },
  });
}

export const taskPage: Page = async (root, { name, signal }) => {
  const types = new Map(
    (await listHandlers(signal)).map((handler) => [handler.name, handler.contentType]),
  );
  let task: Task | undefined;
  let progress: Progress | undefined;
  let trouble = "";
  let log = "";
  let output = "";
  let image = "";
  let requestCard: Child = false;
  const logDecoder = new TextDecoder();
  let outputDecoder = new TextDecoder();

  const download = (of: Task): Promise<void> =>
    attempt(async () => {
      h("a", { href: await outputUrl(of, signal), download: of.id }).click();
      return "The output is saved.";
    });

  function outputCard(of: Task): Child {
    const succeeded = of.state === "TASK_STATE_SUCCEEDED";
    if (of.endTime && !succeeded) return false;
    return card(
      "Output",
      image
        ? h("img", { src: image, alt: "The task's output" })
        : isBinary(output)
          ? note("It is not text.")
          : output
            ? text("Output", output)
            : note(succeeded ? "It is empty." : "None yet."),
      !isBinary(output) &&
        Number(of.outputSize) > SHOWN_BYTES &&
        note(`Only the first ${size(SHOWN_BYTES)} are shown.`),
      succeeded && actions(button(`Download ${size(of.outputSize)}`, () => download(of))),
    );
  }

  function draw(): void {
    const shown = task;
    if (!shown) {
      update(root, h("h1", {}, "Task ", h("code", {}, name)), problem(trouble));
      return;
    }
    const same = (field: "handler" | "key"): Child =>
      shown[field] && link("tasks", shown[field], { [field]: shown[field] });
    update(
      root,
      h(
        "div",
        { class: "title" },
        h("h1", {}, "Task ", h("code", {}, name)),
        h("span", { role: "status" }, stateBadge(shown.state)),
        !shown.endTime &&
          maySubmit() &&
          actions(
            button("Cancel…", () => {
              cancel(shown);
            }),
          ),
      ),
      trouble && problem(trouble),
      card(
        "Timeline",
        timeline(shown),
        shown.failure && h("p", { class: "problem" }, failureOf(shown)),
        progress &&
          !shown.endTime &&
          h(
            "label",
            {},
            `${Math.round(100 * progress.fraction)}% ${progress.message}`,
            h("progress", { value: progress.fraction }),
          ),
        facts([
          ["Handler", same("handler")],
          ["Pool", link(`pools/${shown.pool}`, shown.pool)],
          ["Key", same("key")],
          ["Request id", shown.requestId],
          ["Thread", shown.threadName],
          [
            "Repeats",
            shown.rerunOf && link(`tasks/${shown.rerunOf}`, h("code", {}, shown.rerunOf)),
          ],
        ]),
      ),
      attempts(shown),
      requestCard,
      outputCard(shown),
      card("Log", log ? text("Log", log) : note("Nothing is logged.")),
    );
  }

  let received = 0;
  await watchTask(
    name,
    (event, data) => {
      trouble = event === "trouble" ? `${data as string} Trying again…` : "";
      if (event === "task") progress = (task = data as Task).progress;
      if (event === "progress") progress = data as Progress;
      if (event === "log") {
        log = (
          log + logDecoder.decode(bytesOf((data as { data: string }).data), { stream: true })
        ).slice(-SHOWN_BYTES);
      }
      if (event === "output") {
        const chunk = data as { offset: string; data: string };
        if (chunk.offset === "0") [output, outputDecoder, received] = ["", new TextDecoder(), 0];
        if (received < SHOWN_BYTES) {
          const bytes = bytesOf(chunk.data);
          output += outputDecoder.decode(bytes.subarray(0, SHOWN_BYTES - received), {
            stream: true,
          });
          received += bytes.length;
        }
      }
      draw();
    },
    () => (received >= SHOWN_BYTES ? Number.MAX_SAFE_INTEGER : 0),
    signal,
  );

  if (task && task.state !== "TASK_STATE_SUCCEEDED" && !signal.aborted) {
    requestCard = await keptRequest(task, signal);
    draw();
  }
  const isImage = /^image\/(png|jpeg|gif|webp)/.test(types.get(task?.handler ?? "") ?? "");
  if (
    task?.state === "TASK_STATE_SUCCEEDED" &&
    isImage &&
    Number(task.outputSize) <= LARGEST_IMAGE
  ) {
    image = await outputUrl(task, signal);
    draw();
  }
};
