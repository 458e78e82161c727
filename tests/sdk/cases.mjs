// Programs that use the installed Node client. test_clients.py starts their servers.

import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { createRequire } from "node:module";
import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { setTimeout } from "node:timers/promises";
import { Client, Disconnected, OutputRestarted, Refused, TaskFailed } from "threadmill";

const ADDRESSES = process.env.ADDRESSES.split(",");
const client = new Client(ADDRESSES);

const raises = (kind, reason, promise) =>
  promise.then(
    () => assert.fail(`no ${reason}`),
    (error) => (assert.ok(error instanceof kind && error.reason === reason, error), error),
  );

async function awaitRunning(count) {
  while ((await client.stats()).default.runningTaskCount !== count) await setTimeout(10);
}

const numbers = (from, to) => Array.from({ length: to - from }, (_, i) => String(from + i));

const CASES = {
  async tasks() {
    assert.equal(createRequire(import.meta.url)("threadmill").Client, Client);
    assert.equal(String(await client.run("echo", "h\u00e9")), "h\u00e9");
    assert.equal((await client.run("echo")).length, 0);
    const { task: failed } = await raises(
      TaskFailed,
      "EXIT_CODE",
      client.run("sh", "echo no >&2; exit 3"),
    );
    assert.deepEqual(
      [failed.failure.code, String(failed.log), failed.state],
      [3, "no\n", "failed"],
    );
    await raises(TaskFailed, "TIMEOUT", client.run("sh", "exec sleep 99", { timeout: 50 }));
    await raises(Refused, "UNKNOWN_HANDLER", client.run("nope"));
    await raises(
      Refused,
      "INVALID_REQUEST",
      Array.fromAsync(client.map("echo", ["a"], { params: { a: "" } })),
    );
    await raises(TaskFailed, "EXIT_CODE", Array.fromAsync(client.map("sh", ["true", "false"])));
    assert.deepEqual(
      (await Promise.all(numbers(0, 50).map((i) => client.run("echo", i)))).map(String),
      numbers(0, 50),
    );
    const { id } = await client.start("sh", "echo log >&2; echo out", {
      key: "k",
      requestId: "mine",
    });
    assert.equal((await Array.fromAsync(client.watch(id))).at(-1).task.state, "succeeded");
    assert.deepEqual(
      [String(await client.result(id)), (await client.get(id)).requestId],
      ["out\n", "mine"],
    );
    assert.equal(
      (await client.cancel((await client.start("echo", "", { delay: 3_600_000 })).id)).state,
      "cancelled",
    );
    const big = randomBytes(5 << 20);
    assert.ok((await Array.fromAsync(client.map("echo", ["a", big, "c"])))[1].equals(big));
    assert.ok(
      (await buffer(Readable.from(client.stream("cat", Readable.from([big]))))).equals(big),
    );
    assert.equal((await client.shutdown({ wait: 45_000 })).default.runState, "terminated");
    await raises(Refused, "POOL_SHUT_DOWN", new Client(ADDRESSES, { patience: 0 }).run("echo"));
  },

  async large_output() {
    assert.equal((await client.run("sh", "head -c 9000000 /dev/zero")).length, 9_000_000);
    const twice = "test -e ran && echo second || { touch ran; echo first; sleep 0.5; false; }";
    await raises(
      OutputRestarted,
      "OUTPUT_RESTARTED",
      Array.fromAsync(client.stream("retry", twice)),
    );
    assert.equal(String(await client.run("retry", twice.replaceAll("ran", "again"))), "second\n");
  },

  async giving_up() {
    const controller = new AbortController();
    const rejected = assert.rejects(
      client.run("sh", "exec sleep 600", { signal: controller.signal }),
      { name: "AbortError" },
    );
    await awaitRunning(1);
    controller.abort();
    await rejected;
    await awaitRunning(0);
    const outputs = client.map("sh", ["true", ...Array(99).fill("exec sleep 600")], { window: 9 });
    await outputs.next();
    await outputs.return();
  },

  async endless() {
    let [taken, given] = [0, 0];
    const inputs = (function* () {
      for (;;) yield String(taken++);
    })();
    for await (const output of client.map("echo", inputs)) {
      assert.equal(String(output), String(given));
      if (++given === 3000) break;
    }
    assert.ok(taken <= 3000 + 4 + 8);
  },

  async secure() {
    const { CA: caFile, CERT: certFile, KEY: keyFile, TOKEN: token } = process.env;
    const tls = { caFile, certFile, keyFile, serverName: "mill.test" };
    assert.equal(String(await new Client(ADDRESSES, { token, tls }).run("echo", "a")), "a");
    await raises(Refused, "BAD_TOKEN", new Client(ADDRESSES, { tls }).run("echo"));
    await raises(Disconnected, "UNREACHABLE", new Client(ADDRESSES, { patience: 0 }).run("echo"));
  },

  lost: () => raises(Disconnected, "CONNECTION_LOST", client.run("", "x")),

  async restarted() {
    assert.equal(String(await client.run("", "x", { requestId: "once" })), "x");
    assert.ok((await client.start("echo", "y")).requestId);
  },

  async restarted_elsewhere() {
    const impatient = new Client(ADDRESSES, { patience: 10_000 });
    await raises(Disconnected, "CONNECTION_LOST", Array.fromAsync(impatient.map("", ["x"])));
    await impatient.close();
  },

  async ten_thousand() {
    const single = Promise.all(numbers(9900, 10_000).map((i) => client.run("", i)));
    const outputs = await Array.fromAsync(client.map("", numbers(0, 9900), { window: 300 }));
    assert.deepEqual([...outputs, ...(await single)].map(String), numbers(0, 10_000));
  },
};

await CASES[process.argv[2]]();
await client.close();
console.log("passed");
