// Calls of app_forks.mjs. `served` and `inline` make the same calls, with and without a server.

import assert from "node:assert/strict";
import { App, Client, fork } from "threadmill";
import { inline } from "threadmill/testing";
import * as tasks from "./app_forks.mjs";

/** The failed task, with its failure's fields. */
const failureOf = (caller, input) =>
  caller.run(input).then(assert.fail, ({ task }) => ({ ...task, ...task.failure }));

async function calls() {
  for (const [caller, input, expected] of [
    [tasks.squares, { numbers: [] }, []],
    [tasks.squares, { numbers: [3, 1, 2] }, [9, 1, 4]],
    [tasks.sumOfSquares, { numbers: [] }, 1000],
    [tasks.sumOfSquares, { numbers: [1, 2] }, 1005],
    [tasks.leaves, { depth: 3 }, 8],
    [tasks.leaves, { depth: 32, width: 1 }, 1],
    [tasks.repeat, 40, 41],
    [tasks.splitAll, 6, [0, 1, 2, 9, 4, 25]],
    [tasks.keys.options({ key: "acme" }), undefined, ["acme", "other"]],
    [tasks.shout, { texts: ["é a", "12", '"b"', ""] }, 'é A|12|"B"|'],
    [tasks.described, [2, -1], [4, ["failed", "INVALID_INPUT"]]],
  ])
    assert.deepEqual(await caller.run(input), expected);
  assert.equal(tasks.total([1, 2], { plus: 1 }), 4);
  assert.match((await failureOf(tasks.total, {})).message, /runs only as then/);

  const handle = await tasks.outcomes.start([-1, 2]);
  const [failed, four] = await handle.result();
  assert.deepEqual([failed.error, failed.state, four], ["negative", "FAILED", 4]);
  assert.deepEqual((await handle.status()).children, { total: 2, succeeded: 1, failed: 1 });
  assert.equal((await tasks.square.handle(failed.id).status()).parentId, handle.id);

  let task = await failureOf(tasks.sumOfSquares, { numbers: [1, -1, 2] });
  assert.equal(task.reason, "CHILD_FAILED");
  assert.match(task.message, / \(square\) ended as FAILED: INVALID_INPUT: negative$/);
  task = await failureOf(tasks.wrong, "results");
  assert.deepEqual([task.reason, task.attemptCount], ["CHILD_FAILED", 1]);
  assert.match(task.message, /\(join\).*the results at `0`/);
  for (const [how, reason, text] of [
    ["argument", "WORKER_ERROR", /square.call: argument `n`: .*expected number/],
    ["async", "WORKER_ERROR", /slowly_checked.call: the payload: too low/],
    ["then", "WORKER_ERROR", /total.call: argument `plus`: .*expected number/],
    ["option", "WORKER_ERROR", /cannot have the option requestId/],
    ["plain", "WORKER_ERROR", /must come from .call/],
    ["inside", "WORKER_ERROR", /a fork must be all that a function returns/],
    ["handler", "INVALID_FORK", /missing/],
    ["many", "INVALID_FORK", /100,?000/],
  ]) {
    task = await failureOf(tasks.wrong, how);
    assert.deepEqual([task.reason, task.attemptCount, task.children], [reason, 1, undefined]);
    assert.match(task.message, text);
  }
  assert.match((await failureOf(tasks.stream)).message, /a generator cannot fork/);
  assert.equal((await failureOf(tasks.leaves, { depth: 33, width: 1 })).reason, "CHILD_FAILED");
}

const CASES = {
  async served() {
    await calls();
    const copies = 1 << 20;
    const expected = `${"A".repeat(copies)}|${"B".repeat(copies)}`;
    assert.ok((await tasks.shout.run({ texts: ["a", "b"], copies })) === expected);
    const task = await failureOf(tasks.shout, { texts: ["a"], copies: 20 << 20 });
    assert.match(`${task.reason} ${task.message}`, /^INVALID_FORK .*output_size/);

    const handle = await tasks.stuck.start();
    const client = new Client();
    for await (const event of client.watch(handle.id))
      if ((event.task?.progress ?? event).fraction === 0.5) break;
    const { state, children, progress } = await handle.status();
    assert.deepEqual(
      [state, children, progress.message],
      ["running", { total: 2, succeeded: 1, failed: 0 }, "1 of 2 children have ended"],
    );
    assert.equal((await handle.cancel()).state, "cancelled");
    const list = (filter) => Array.fromAsync(client.tasks({ parentId: handle.id, ...filter }));
    const [first, second] = await list();
    await assert.rejects(client.result(second.id), ({ task }) => task.state === "cancelled");
    assert.deepEqual(await list({ states: ["succeeded"] }), [first]);
    await assert.rejects(list({ states: ["done"] }), /there is no state "done"/);
    await assert.rejects(list({ parent: "a" }), /a filter has no parent;/);
  },

  async inline() {
    const upper = ({ payload }) => String(payload).replace(/[a-z]/g, (one) => one.toUpperCase());
    const test = async (ended) => {
      await calls();
      ended.length = 0;
      await failureOf(tasks.sumOfSquares, { numbers: [1, -1, 2] });
      assert.equal(ended.map((task) => task.state).join(), "succeeded,failed,cancelled,failed");
      const elsewhere = new App().task("elsewhere", () => fork([tasks.square.call({ n: 3 })]));
      assert.deepEqual(await elsewhere.run(), [9]);
    };
    await inline(test, { handlers: { upper } });
  },

  async named_client() {
    const handle = await tasks.client.start();
    assert.deepEqual([await handle.result(), (await handle.status()).client], ["acme", "acme"]);
    const operator = new Client(undefined, { token: "operator-token-0123456789" });
    const idsOf = (client) => Array.fromAsync(operator.tasks({ client }), (task) => task.id);
    assert.deepEqual([await idsOf("acme"), await idsOf("b")], [[handle.id], []]);
  },
};

await CASES[process.argv[2]]();
await tasks.app.close();
console.log("passed");
