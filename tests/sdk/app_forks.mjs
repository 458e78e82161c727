// Functions that fork: the same as app_forks.py. `upper` is a command.

import { App, call, ChildFailed, currentTask, fork, InvalidInput } from "threadmill";
import { z } from "zod";

export const app = new App();

export const square = app.task("square", { input: z.object({ n: z.int() }) }, ({ n }) => {
  if (n < 0) throw new InvalidInput("negative");
  return n * n;
});

const squaresOf = (numbers) => numbers.map((n) => square.call({ n }));
const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);

export const total = app.task(
  "total",
  { results: z.array(z.int()), input: z.object({ plus: z.int().default(0) }) },
  (results, { plus }) => sum(results) + plus,
);

export const squares = app.task("squares", { output: z.array(z.int()) }, ({ numbers }) =>
  fork(squaresOf(numbers)),
);

export const sumOfSquares = app.task("sum_of_squares", async ({ numbers }) =>
  fork(squaresOf(numbers), { then: total.call({ plus: 1000 }) }),
);

export const leaves = app.task("leaves", { output: z.int() }, ({ depth, width = 2 }) => {
  if (depth === 0) return 1;
  return fork(Array(width).fill(leaves.call({ depth: depth - 1, width })), { then: total.call() });
});

const same = app.task("same", (value) => value);

// A `then` that forks.
const again = app.task("again", (counts, { left }) => {
  const count = sum(counts) + 1;
  return left ? fork([same.call(count)], { then: again.call({ left: left - 1 }) }) : count;
});

export const repeat = app.task("repeat", (left) => fork([], { then: again.call({ left }) }));

const split = app.task("split", { batch: 4 }, (numbers) =>
  numbers.map((n) => (n % 2 ? fork(squaresOf([n]), { then: total.call() }) : n)),
);

export const splitAll = app.task("split_all", (count) => fork(Array(count).keys().map(split.call)));

const describe = app.task("describe", (results) =>
  results.map((each) => (each instanceof ChildFailed ? [each.state, each.reason] : each)),
);

export const described = app.task("described", (numbers) =>
  fork(squaresOf(numbers), { then: describe.call(), onFailure: "continue" }),
);

export const outcomes = app.task("outcomes", (numbers) =>
  fork(squaresOf(numbers), { onFailure: "continue" }),
);

const key = app.task("key", () => currentTask().key);

export const keys = app.task("keys", () =>
  fork([key.call(), key.options({ key: "other", timeout: 600_000, delay: 1 }).call()]),
);

export const client = app.task("client", () => currentTask().client);

const join = app.task("join", { results: z.array(z.instanceof(Buffer)) }, (results, separator) =>
  results.join(separator),
);

export const shout = app.task("shout", ({ texts, copies = 1 }) =>
  fork(
    texts.map((text) => call("upper", text.repeat(copies))),
    { then: join.call("|") },
  ),
);

const slowlyChecked = app.task(
  "slowly_checked",
  { input: z.int().refine(async (n) => n > 0, "too low") },
  (n) => n,
);

export const wrong = app.task("wrong", { maxAttempts: 2 }, (how) => {
  const good = square.call({ n: 1 });
  if (how === "argument") return fork([good, square.call({ n: "2" })]);
  if (how === "async") return fork([slowlyChecked.call(0), slowlyChecked.call(-1)]);
  if (how === "then") return fork([good], { then: total.call({ plus: "1" }) });
  if (how === "option") return fork([square.options({ requestId: "a" }).call({ n: 1 })]);
  if (how === "plain") return fork([square({ n: 1 })]);
  if (how === "inside") return { pages: fork([good]) };
  if (how === "results") return fork([good], { then: join.call("|") });
  if (how === "many") return fork(Array(100_001).fill(good));
  return fork([good, call("missing")]);
});

export const stream = app.task("stream", function* () {
  yield 1;
  return fork(squaresOf([1]));
});

export const stuck = app.task("stuck", () =>
  fork([square.call({ n: 1 }), square.options({ delay: 3_600_000 }).call({ n: 2 })]),
);
