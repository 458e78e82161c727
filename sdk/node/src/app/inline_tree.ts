// Runs a task and all that it forks under `inline`, by the server's rules.

import type { ChildResult } from "../worker/requests";
import { type InlineFork, type InlineHandler, type InlineRequest, InlineTask } from "./inline_task";

const MOST_CHILDREN = 100_000;
const MOST_LEVELS = 32;
const LONGEST_THEN_CHAIN = 100_000;
/** The default of both limits.output_size and limits.payload_size. */
const SIZE_LIMIT = 64 << 20;

/** Of the levels below the child, the message names only the deepest, which has the cause. */
function failFor(parent: InlineTask, { id, request, state, failure }: InlineTask): void {
  const { reason, message } = failure!;
  const cause = reason === "CHILD_FAILED" ? message.replace(/^.*?CHILD_FAILED: /, "") : message;
  const why = `${state.toUpperCase()}: ${reason}: ${cause}`;
  parent.fail("CHILD_FAILED", `child ${id} (${request.handler}) ended as ${why}`);
}

function resultOf({ id, handler, state, failure, output }: InlineTask): ChildResult {
  if (failure)
    return { id, error: failure.message, reason: failure.reason, state: state.toUpperCase() };
  return { id, output: output.toString("base64"), raw: !handler.isJson || undefined };
}

/** What the output of a fork with no `then` has for the child. */
function elementOf(child: InlineTask): string {
  if (!child.failure && child.handler.isJson) return String(child.output);
  const result = resultOf(child);
  return JSON.stringify("output" in result ? result.output : result);
}

export class InlineTree {
  /** `find` gives the handler with a name, if any. `onEnd` is called as each task ends. */
  constructor(
    private readonly find: (name: string) => InlineHandler | undefined,
    private readonly onEnd: (task: InlineTask) => void,
  ) {}

  /** Depth first. */
  async run(task: InlineTask): Promise<void> {
    const fork = await task.run();
    const then = fork && (await this.#runChildren(task, fork));
    if (then) {
      await this.run(then);
      if (then.failure) failFor(task, then);
      else task.succeed(then.output);
    }
    this.onEnd(task);
  }

  /** Gives the fork's `then`, or ends the parent. */
  async #runChildren(parent: InlineTask, fork: InlineFork): Promise<InlineTask | undefined> {
    const fault = this.#faultIn(fork, parent);
    if (fault) return void parent.fail("INVALID_FORK", fault);
    const children = fork.tasks.map((request) => this.#taskOf(request, parent, "child"));
    for (const child of children) {
      if (parent.failure) {
        child.state = "cancelled";
        this.onEnd(child);
        continue;
      }
      await this.run(child);
      if (child.failure && fork.on_failure === "cancel") failFor(parent, child);
    }
    const total = children.length;
    const succeeded = children.filter(({ state }) => state === "succeeded").length;
    parent.children = { total, succeeded, failed: total - succeeded };
    parent.progress = { fraction: 1, message: `${total} of ${total} children have ended` };
    return parent.failure ? undefined : this.#join(parent, children, fork.then);
  }

  #join(parent: InlineTask, children: InlineTask[], then?: InlineRequest): InlineTask | undefined {
    if (then) {
      const results = children.map(resultOf);
      const size = JSON.stringify(results).length + Buffer.byteLength(then.payload, "base64");
      if (size <= SIZE_LIMIT) return this.#taskOf({ ...then, results }, parent, "then");
    } else {
      const output = Buffer.from(`[${children.map(elementOf).join()}]`);
      if (output.length <= SIZE_LIMIT) return void parent.succeed(output);
    }
    const limit = `${then ? "limits.payload_size" : "limits.output_size"}, ${SIZE_LIMIT} bytes`;
    parent.fail("OUTPUT_TOO_LARGE", `the children's results are larger than ${limit}`);
  }

  #faultIn(fork: InlineFork, { depth }: InlineTask): string | undefined {
    const { tasks, then } = fork;
    if (tasks.length > MOST_CHILDREN)
      return `the fork has ${tasks.length} tasks, and the limit is ${MOST_CHILDREN}`;
    if (tasks.length > 0 && depth.child >= MOST_LEVELS)
      return `forks are nested more than ${MOST_LEVELS} levels deep`;
    if (then && depth.then >= LONGEST_THEN_CHAIN)
      return `a chain may have at most ${LONGEST_THEN_CHAIN} steps of then`;
    if (JSON.stringify(fork).length > SIZE_LIMIT)
      return `the fork is larger than limits.output_size, ${SIZE_LIMIT} bytes`;
    const stray = [...tasks, then].find((request) => request && !this.find(request.handler));
    if (stray) return `no app has the handler "${stray.handler}"; give inline a stand-in for it`;
  }

  #taskOf(request: InlineRequest, parent: InlineTask, role: "child" | "then"): InlineTask {
    const key = request.key ?? parent.request.key;
    const handler = this.find(request.handler)!;
    const task = new InlineTask(handler, { ...request, key }, { parentId: parent.id });
    task.depth = { ...parent.depth, [role]: parent.depth[role] + 1 };
    return task;
  }
}
