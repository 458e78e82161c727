// What the Node workers serve. functions.py has the same.

const { setTimeout } = require("node:timers/promises");
const { call, ChildFailed, fork, PermanentError } = require("threadmill/worker");

exports.load = async () => `model ${process.pid}`;

exports.plain = ({ payload, context, params, traceparent }) => {
  console.log("seen", String(payload), "\udc80");
  if (String(payload) === "raise") throw new Error("no good");
  if (String(payload) === "never") throw new PermanentError("never");
  return { context, params, trace: traceparent };
};

exports.chunks = async function* (task) {
  yield Buffer.from("a");
  task.progress(0.5, "half");
  yield "b";
  while (String(task.payload) === "endless") yield await setTimeout(10, ".");
};

exports.waits = ({ payload, context, signal }) => {
  console.log(String(payload));
  return setTimeout(String(payload).startsWith("long") ? 600_000 : 0, context, { signal });
};

exports.batch = (tasks) =>
  tasks.map(({ payload }) => (String(payload) === "bad" ? new Error("bad") : tasks.length));

exports.forks = ({ handler, payload, results }) =>
  results
    ? [payload, ...results].map((each) => (each instanceof ChildFailed ? each.reason : `${each}`))
    : fork([call("upper", payload), call("fails")], {
        then: call(handler, "then"),
        onFailure: "continue",
      });

exports.record = ({ payload }) => (
  require("node:fs").appendFileSync(process.env.LEDGER, `${payload}\n`),
  payload
);
