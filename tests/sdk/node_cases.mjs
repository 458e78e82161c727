// Programs that use the installed Node client. test_node_client.py starts their servers.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { subscribe } from "node:diagnostics_channel";
import { once } from "node:events";
import { createReadStream, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { createInterface } from "node:readline";
import { PassThrough, Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { setTimeout } from "node:timers/promises";
import * as threadmill from "threadmill";

const { Client } = threadmill;
const ADDRESS = process.env.ADDRESSES;
const client = new Client(ADDRESS);

const times = (count, make) => Promise.all(Array.from({ length: count }, (_, i) => make(i)));
const joined = async (pieces) => String(await buffer(pieces));

async function eventually(probe) {
  while (!(await probe())) await setTimeout(10);
}

function isPastDeadline(taskId) {
  return (error) => {
    assert.ok(error instanceof threadmill.DeadlineExceeded, error);
    assert.deepEqual([error.reason, error.taskId], ["DEADLINE_EXCEEDED", taskId]);
    return true;
  };
}

const CASES = {
  async child_output() {
    const echo = () => spawn("echo", ["a"]);
    assert.deepEqual(
      await times(20, async () => String(await client.run("cat", echo().stdout))),
      Array(20).fill("a\n"),
    );
    // Each child has exited before anything asks for a result.
    for (const [call, expected] of [
      [(stdout) => client.stream("cat", stdout), "a\n"],
      [(stdout) => client.map("echo", stdout), "a\n"],
      [(stdout) => client.map("echo", createInterface(stdout)), "a"],
    ]) {
      const child = echo();
      const outputs = call(child.stdout);
      await once(child, "exit");
      assert.equal(await joined(outputs), expected);
    }
  },

  async spent_stream() {
    const child = spawn("echo", ["a"]);
    await once(child, "close");
    await assert.rejects(client.run("cat", child.stdout), /already given out its data/);
    const response = new Blob(["a"]).stream();
    await Array.fromAsync(response);
    await assert.rejects(client.run("cat", response), /already given out its data/);
    for (const source of [
      Readable.from(["a"]),
      new Blob(["a"]).stream(),
      client.stream("echo", "a"),
    ]) {
      const first = client.run("cat", source);
      await assert.rejects(client.run("cat", source), /already the payload of another call/);
      assert.equal(String(await first), "a");
    }
    const withHeader = new PassThrough().end("header,body");
    withHeader.read(7);
    assert.equal(String(await client.run("cat", withHeader)), "body");
  },

  async missing_file() {
    await assert.rejects(client.run("cat", createReadStream("missing")), { code: "ENOENT" });
    for (const method of ["stream", "map"]) {
      const file = createReadStream("missing");
      const outputs = client[method]("cat", file);
      await new Promise((resolve) => file.on("close", resolve));
      await assert.rejects(outputs.next(), { code: "ENOENT" });
    }
    assert.equal((await client.stats()).default.completedTaskCount, 0);
  },

  async stalled_stream() {
    for (const call of [(...all) => client.run(...all), (...all) => client.map(...all).next()]) {
      const [source, controller] = [new PassThrough(), new AbortController()];
      const done = call("cat", source, { signal: controller.signal });
      await client.stats();
      controller.abort();
      await assert.rejects(done, { name: "AbortError" });
      assert.ok(source.destroyed);
    }
  },

  async piping() {
    const piped = async (i) => Number(await client.run("cat", client.stream("cat", String(i))));
    assert.deepEqual(await times(40, piped), await times(40, (i) => i));
  },

  async old_connections() {
    let [connections, tasks] = [0, 0];
    subscribe("net.client.socket", () => ++connections);
    const impatient = new Client(ADDRESS, { patience: 0 });
    const calls = [
      () => impatient.run("echo", "a"),
      () => impatient.run("echo", Buffer.alloc(2 << 20)),
      () => joined(impatient.map("echo", ["a"])),
      async () => impatient.result((await impatient.start("echo", "a")).id),
    ];
    await times(12, async (i) => {
      for (; connections < 15; ++tasks) await calls[i % calls.length]();
    });
    assert.equal((await impatient.stats()).default.completedTaskCount, tasks);
  },

  async leaving_map() {
    const impatient = new Client(ADDRESS, { waitForRoom: false });
    const outputs = impatient.map("sleep", ["0s", ...Array(4000).fill("1h")]);
    await outputs.next();
    await eventually(async () => (await client.stats()).default.queueDepth === 3999);
    await outputs.return();
    await impatient.close();
    process.stdout.write("passed\n", () => process.exit());
    await new Promise(() => {});
  },

  async deadlines() {
    const { id } = await client.start("sleep", "1h", { deadline: 3_600_000 });
    await assert.rejects(client.result(id, { deadline: 50 }), isPastDeadline(id));
    await eventually(async () => (await client.get(id)).state === "running");
    await assert.rejects(client.start("echo", "", { deadline: 50 }), isPastDeadline(""));
    await assert.rejects(client.result(id, { deadline: 3_600_000, signal: AbortSignal.abort() }), {
      name: "AbortError",
    });
    for (const deadline of [NaN, "5", new Date(), Date.now()])
      await assert.rejects(client.result(id, { deadline }), /give milliseconds from now/);
    await client.cancel(id);
    const next = await client.start("echo", "a");
    assert.equal(String(await client.result(next.id, { deadline: 3_600_000 })), "a");
  },

  async silent_server() {
    const server = createServer((socket) => socket.unref()).listen(0, "127.0.0.1");
    await once(server.unref(), "listening");
    const waiting = new Client(`127.0.0.1:${server.address().port}`);
    await assert.rejects(waiting.start("echo", "", { deadline: 50 }), isPastDeadline(""));
    await assert.rejects(waiting.result("id", { deadline: 50 }), isPastDeadline("id"));
    await waiting.close();
  },

  async progress() {
    const { id } = await client.start("sh", "echo 50% >&2; exec sleep 600");
    await eventually(async () => (await client.get(id)).progress);
    assert.deepEqual((await client.get(id)).progress, { fraction: 0.5, message: "50%" });
    assert.ok(!("progress" in (await client.get((await client.start("echo")).id))));
  },

  async tls_environment() {
    const { CA, CERT, KEY } = process.env;
    const set = (name, value) => (process.env[`THREADMILL_TLS${name}`] = value);
    const echo = async (options) => String(await new Client(ADDRESS, options).run("echo", "a"));
    const unreachable = (options) =>
      assert.rejects(echo({ patience: 0, ...options }), threadmill.Disconnected);
    await unreachable();
    set("_CA_FILE", CA);
    set("_CERT_FILE", CERT);
    assert.throws(() => new Client(), /THREADMILL_TLS_CERT_FILE is set alone/);
    set("_KEY_FILE", KEY);
    assert.equal(await echo(), "a"); // The certificate has the address 127.0.0.1.
    for (const name of ["other.test", "127.0.0.2"]) {
      set("_SERVER_NAME", name);
      await unreachable();
    }
    set("_SERVER_NAME", "mill.test");
    assert.equal(await echo(), "a");
    await unreachable({ tls: { serverName: "mill.test" } }); // The option replaces every variable.
    set("_CA_FILE", KEY);
    await assert.rejects(echo(), /cannot use the TLS files/);
    set("", "maybe");
    assert.throws(() => new Client(), /THREADMILL_TLS is "maybe"; it must be true or false/);
  },

  async environment() {
    const { TOKEN: token, FILE: file } = process.env;
    const echo = async (...all) => String(await new Client(...all).run("echo", "a"));
    process.env.THREADMILL_ADDRESS = ADDRESS;
    process.env.THREADMILL_TOKEN_FILE = file;
    assert.throws(() => new Client(), /THREADMILL_TOKEN_FILE .* cannot be read: ENOENT/);
    assert.equal(await echo(undefined, { token }), "a");
    writeFileSync(file, `\ufeff\r\n \t${token} \r\n\r\nsecond\r\n`);
    const proxy = createServer(() => assert.fail("the client used the proxy"));
    await once(proxy.listen(0, "127.0.0.1").unref(), "listening");
    process.env.http_proxy = `http://127.0.0.1:${proxy.address().port}`;
    assert.equal(await echo(), "a");
    delete process.env.http_proxy;
    for (const [content, fault] of [
      ["\n", /is empty/],
      [`${token}\ntwo words`, /no token on line 2/],
      ["\u00a0a", /no token on line 1/],
      ["a".repeat(4097), /no token on line 1/],
      ["a\n".repeat(65), /more than 64 tokens/],
      ["\n".repeat(5 << 20), /larger than 4 MiB/],
    ]) {
      writeFileSync(file, content);
      assert.throws(() => new Client(), fault);
    }
    process.env.THREADMILL_TOKEN_FILE = "";
    await assert.rejects(echo(), { reason: "BAD_TOKEN" });
    process.env.THREADMILL_ADDRESS = ADDRESS.replace("127.0.0.1", "").replace("unix:", "unix://");
    assert.equal(await echo(undefined, { token }), "a");
    process.env.THREADMILL_ADDRESS = `unix:${"a".repeat(108)}`;
    assert.throws(() => new Client(), /THREADMILL_ADDRESS is too long/);
    process.env.THREADMILL_ADDRESS = "http://127.0.0.1:1";
    assert.throws(() => new Client(), /THREADMILL_ADDRESS is .*; write HOST:PORT/);
    assert.equal(await echo(ADDRESS, { token }), "a");
  },
};

await CASES[process.argv[2]]();
await client.close();
console.log("passed");
