// The actions of remote_tasks.mjs, and those that only test_node_remote_worker.py uses.

import { spawn } from "node:child_process";
import { appendFileSync } from "node:fs";
import { ACTIONS } from "./remote_tasks.mjs";

export { act, load } from "./remote_tasks.mjs";

Object.assign(ACTIONS, {
  /** Starts a process, and then either computes or awaits for ever. */
  linger(task, argument) {
    const [how, gate] = argument.split(" ");
    const { pid } = spawn("sleep", ["600"], { stdio: "ignore" });
    appendFileSync(`${gate}.started`, `${process.pid} ${pid}\n`);
    while (how === "computing");
    return new Promise(() => {});
  },

  throw_later: () =>
    new Promise(() =>
      setImmediate(() => {
        throw new Error("nothing catches this");
      }),
    ),

  /** Its output is too large for the supervisor's memory, and its log for the server's. */
  async *spill(task, gate) {
    for (let number = 0; number < 40; ++number) yield Buffer.alloc(100_000, number);
    await ACTIONS.wait(task, gate);
    for (let number = 0; number < 20_000; ++number) console.log(number);
    yield "end";
  },
});
