// What the workers of test_node_worker.py serve.

import { execFileSync } from "node:child_process";
import { existsSync } from "node:fs";
import { createRequire } from "node:module";

/** The payload is a function of the task, in JavaScript. */
export function evaluate(task) {
  const compile = new Function("require", "block", `return ${task.payload}`);
  return compile(createRequire(import.meta.url), block)(task);
}

/** The first task's payload is a function of the whole batch. */
export const evaluateBatch = (tasks) =>
  evaluate(Object.assign(tasks, { payload: tasks[0].payload }));

/** Keeps the event loop from running until the file exists. */
function block(path) {
  while (!existsSync(path)) execFileSync("sleep", ["0.01"]);
}
