// Calls of app_tasks.mjs. `served` and `inline` make the same calls, with and without a server.

import assert from "node:assert/strict";
import { DeadlineExceeded, TaskFailed } from "threadmill";
import { inline } from "threadmill/testing";
import {
  add,
  addTwice,
  app,
  count,
  describe,
  fail,
  lengths,
  upload,
  wait,
  waitForAdd,
} from "./app_tasks.mjs";

async function calls() {
  assert.deepEqual(
    [add({ a: 1, b: 2 }), await add.run({ a: 1 }), await addTwice.run({ a: 1 })],
    [3, 2, 3],
  );
  const numbers = [...Array(300).keys()];
  assert.deepEqual(await Array.fromAsync(add.map(numbers.map((a) => ({ a, b: 0 })))), numbers);
  assert.deepEqual(await lengths.run("abc"), [3, 1]);
  assert.deepEqual([await count.run({ to: 3 }), await count.run({ to: 0 })], [[0, 1, 2], []]);
  assert.equal((await upload.run({ file: Buffer.of(255), name: "n", sizes: [] }))[0], "/w==");

  const handle = await describe.options({ key: "acme", requestId: "once" }).start();
  assert.deepEqual(await handle.result(), [handle.id, 2, 3, "acme", false, "loaded"]);
  const repeat = describe.options({ key: "acme" }).options({ requestId: "once" });
  assert.equal((await repeat.start()).id, handle.id);
  const status = await describe.handle(handle.id).status();
  assert.deepEqual([status.state, status.progress.fraction], ["succeeded", 0.5]);

  const error = await fail.run({ how: "lost" }).catch((thrown) => thrown);
  assert.ok(error instanceof TaskFailed);
  assert.deepEqual(
    [error.typeName, error.task.failure.message, error.task.attemptCount],
    ["KeyError", "KeyError: 'lost'", 2],
  );
  assert.match(error.stack, /app_tasks\.mjs:\d+/);
  await assert.rejects(fail.run({ how: "invalid" }), { reason: "INVALID_INPUT", typeName: "" });
  for (const how of ["run", "map", "result"])
    await assert.rejects(waitForAdd.run({ how }), /return a fork/);
  await assert.rejects(add.start({ a: "1" }), {
    name: "TypeError",
    message: /^argument `a`: .*expected number/,
  });
}

const CASES = {
  async served() {
    await calls();
    const handle = await wait.start();
    await assert.rejects(handle.result({ deadline: 10 }), DeadlineExceeded);
    assert.equal((await handle.cancel()).state, "cancelled");
  },

  inline: () =>
    inline(async (tasks) => {
      await calls();
      assert.deepEqual(
        tasks.slice(0, 4).map((task) => task.handler),
        ["add", "add", "add", "add_twice"],
      );
    }),

  wrong_definitions() {
    assert.throws(() => app.task("add", () => {}), /named add already/);
    assert.throws(() => app.task("a b", () => {}), /not a handler's name/);
    assert.throws(() => app.task("x", { retries: 1 }, () => {}), /has no setting retries/);
    assert.throws(() => app.task("x", {}), /and a function/);
  },
};

const { log } = console;
console.log = () => {}; // What tasks print in this process.
await CASES[process.argv[2]]();
await app.close();
log("passed");
