// The HTTP API, through clients and a proxy that we did not write.

import assert from "node:assert/strict";
import { execFileSync, spawn, spawnSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { join } from "node:path";
import { test } from "node:test";
import { setTimeout } from "node:timers/promises";
import SwaggerParser from "@apidevtools/swagger-parser";
import { createFileRegistry, fromBinary } from "@bufbuild/protobuf";
import { FileDescriptorSetSchema } from "@bufbuild/protobuf/wkt";
import { Code, createClient } from "@connectrpc/connect";
import { compressionGzip, createConnectTransport } from "@connectrpc/connect-node";
import Ajv from "ajv";
import { Webhook } from "standardwebhooks";
import { launchBrowser } from "./browser.js";
import { LATER, ROOT, serve, sh, temporaryFolder, WORKER } from "./harness.js";
import { startNginx } from "./proxies.js";

const PROTOS = join(ROOT, "protos");
const SERVICE = "threadmill.v1.ExecutorService";
const TALK = "say(None, chunk=chunk(b'a')); await_file('go'); reply = answer(b'b')";

test("the curl commands of docs/http.md work", async (t) => {
  const server = await serve(t);
  const blocks = readFileSync(join(ROOT, "docs/http.md"), "utf8").matchAll(
    /```sh\n(curl|id=)(.*?)```/gs,
  );
  const script = [...blocks].map(([, first, rest]) => first + rest).join("");
  const output = execFileSync(
    "bash",
    ["--norc", "-euo", "pipefail", "-c", script.replaceAll("localhost:8080", server.address)],
    { cwd: ROOT, encoding: "utf8", env: { PATH: process.env.PATH } },
  );
  assert.match(output, /^# Threadmill\n.*TASK_STATE_SUCCEEDED.*event: end.*"poolSize"/s);
});

test("buf curl calls a method and reads a refusal", async (t) => {
  const server = await serve(t);
  const curl = (method, data) =>
    spawnSync(
      "buf",
      ["curl", "--schema", PROTOS, "-d", data, `${server.url}/${SERVICE}/${method}`],
      { encoding: "utf8" },
    );
  assert.equal(
    JSON.parse(curl("Submit", '{"payload": "aGk=", "wait": true}').stdout).task.output,
    "aGk=",
  );
  assert.equal(JSON.parse(curl("GetTask", '{"id": "x"}').stderr).code, "not_found");
});

for (const [name, options] of Object.entries({
  binary: { useBinaryFormat: true },
  JSON: { useBinaryFormat: false },
  gzip: { sendCompression: compressionGzip, compressMinBytes: 0 },
})) {
  test(`Connect's own client works, in ${name}`, async (t) => {
    const server = await serve(t);
    const files = fromBinary(
      FileDescriptorSetSchema,
      execFileSync("buf", ["build", PROTOS, "-o", "-"]),
    );
    const client = createClient(
      createFileRegistry(files).getService(SERVICE),
      createConnectTransport({ baseUrl: server.url, httpVersion: "1.1", ...options }),
    );
    const payload = new Uint8Array(randomBytes(100_000));
    assert.deepEqual(
      new Uint8Array((await client.submit({ payload, wait: true })).task.output),
      payload,
    );
    assert.equal((await client.stats({})).pools[0].completedTaskCount, 1n);
    await assert.rejects(
      client.submit({ handler: "nope" }),
      (error) =>
        error.code === Code.NotFound &&
        error.metadata.get("threadmill-reason") === "UNKNOWN_HANDLER",
    );
  });
}

test("openapi.json is valid, and has the routes and their answers", async (t) => {
  const server = await serve(t, {
    handlers: { default: { builtin: "echo" }, bad: sh("false"), warm: WORKER },
  });
  const api = await SwaggerParser.validate(
    await (await fetch(`${server.url}/openapi.json`)).json(),
  );
  const routes = readFileSync(join(ROOT, "service/http/router.cc"), "utf8").matchAll(
    /{"(\w+)", "(\/v1.*?)"/g,
  );
  const methods = readFileSync(join(PROTOS, "threadmill/v1/executor.proto"), "utf8").matchAll(
    /rpc (\w+)\(\w+\) returns \(\w+\)/g,
  );
  const operations = Object.entries(api.paths).flatMap(([path, item]) =>
    Object.keys(item)
      .filter((key) => key !== "parameters")
      .map((key) => [key.toUpperCase(), path]),
  );
  assert.deepEqual(
    operations.map(String).sort(),
    [
      ...[...routes].map(([, method, path]) => `${method},${path}`),
      ...[...methods].map(([, name]) => `POST,/${SERVICE}/${name}`),
      ...["bad", "default", "warm"].map((name) => `POST,/v1/handlers/${name}`),
    ].sort(),
  );

  const ajv = new Ajv({ validateFormats: false });
  const ids = [await server.submit("default", "hi"), await server.submit("bad")];
  operations.sort(([, a], [, b]) => a.endsWith("Shutdown") - b.endsWith("Shutdown"));
  for (const [method, path] of operations) {
    for (const [i, id] of ids.entries()) {
      // Only the general operation has `Prefer`.
      if (i && /handlers\/\w/.test(path)) continue;
      const url = server.url + path.replace("{id}", id).replace("{handler}", "bad");
      const response = await fetch(url, {
        method,
        headers: { "Content-Type": "application/json", ...(i && LATER) },
      });
      const { responses } = api.paths[path][method.toLowerCase()];
      const { content } = responses[response.status] ?? responses.default;
      const type = response.headers.get("Content-Type");
      const body = await response.text();
      assert.ok(
        (content[type] ?? content["*/*"]) && !/UNKNOWN_PATH|METHOD_NOT/.test(body),
        `${method} ${path}: ${type}`,
      );
      if (type.endsWith("json"))
        assert.ok(
          ajv.validate(content[type].schema, JSON.parse(body)),
          `${path}: ${ajv.errorsText()}`,
        );
    }
  }
});

test("nginx in front passes uploads, Location, events as they come, and a caller's leaving", async (t) => {
  const server = await serve(t, { handlers: { default: WORKER, cat: { command: ["cat"] } } });
  const folder = temporaryFolder(t);
  await startNginx(t, folder, `unix:${folder}/socket`, [server]);
  const curl = (handler, ...flags) => [
    "-sSN",
    "--unix-socket",
    join(folder, "socket"),
    ...flags,
    `http://localhost/threadmill/v1/handlers/${handler}`,
  ];

  const input = randomBytes(5 << 20);
  assert.ok(
    execFileSync("curl", curl("cat", "--data-binary", "@-"), { input, maxBuffer: 1 << 30 }).equals(
      input,
    ),
  );
  const admit = curl("cat", "-d", "", "-H", "Prefer: respond-async", "-o", "/dev/null");
  const reference = execFileSync("curl", [...admit, "-w", "%header{location}"]).toString();
  const { href } = new URL(reference, admit.at(-1));
  const task = execFileSync("curl", ["-sSf", "--unix-socket", join(folder, "socket"), href]);
  assert.equal(JSON.parse(task).handler, "cat");

  const watcher = spawn(
    "curl",
    curl(
      "default",
      "-H",
      "Accept: text/event-stream",
      "-d",
      "say(None, log='up'); await_file('go')",
    ),
  );
  for await (const piece of watcher.stdout.iterator({ destroyOnReturn: false }))
    if (piece.includes("event: log")) break;
  watcher.kill();
  const cancelled = { state: "TASK_STATE_CANCELLED" };
  while ((await server.call("ListTasks", cancelled)).tasks.length === 0) await setTimeout(5);
});

test("a page of a listed origin has an EventSource and fetch, and any other has nothing", async (t) => {
  const [listed, other] = await Promise.all(
    [0, 1].map(async () => {
      const site = createServer((_, response) => response.end()).listen(0, "127.0.0.1");
      await once(site, "listening");
      t.after(() => site.close());
      return `http://127.0.0.1:${site.address().port}`;
    }),
  );
  const server = await serve(t, { http_origins: [listed], handlers: { default: WORKER } });
  const browser = await launchBrowser("Chromium");
  t.after(() => browser.close());
  const page = await browser.newPage();
  await page.exposeFunction("release", server.release);

  await page.goto(listed);
  const seen = await page.evaluate(
    async ([url, body]) => {
      const headers = { Prefer: "respond-async", "Threadmill-Key": "k" };
      const response = await fetch(`${url}/v1/handlers/default`, { method: "POST", headers, body });
      const source = new EventSource(
        new URL(`${response.headers.get("Location")}/events`, response.url),
      );
      let output = "";
      source.addEventListener("output", ({ data }) =>
        release((output += atob(JSON.parse(data).data))),
      );
      // It connects again after the last event, and is then told to stop.
      await new Promise(
        (resolve) => (source.onerror = () => source.readyState === source.CLOSED && resolve()),
      );
      return output;
    },
    [server.url, TALK],
  );
  assert.equal(seen, "ab");

  const [{ id }] = (await server.call("ListTasks")).tasks;
  await page.goto(other);
  assert.deepEqual(
    await page.evaluate(
      async ([url, id]) => {
        const outcomes = await Promise.allSettled([
          fetch(`${url}/v1/tasks/${id}`),
          fetch(`${url}/v1/tasks/${id}`, { method: "DELETE" }),
        ]);
        await fetch(`${url}/v1/handlers/default`, {
          method: "POST",
          mode: "no-cors",
          body: "",
        }).catch(() => {});
        return outcomes.map(({ status }) => status);
      },
      [server.url, id],
    ),
    ["rejected", "rejected"],
  );
  assert.equal((await server.call("ListTasks")).tasks.length, 1);
});

test("standardwebhooks verifies a follow-up's signature", async (t) => {
  const secret = `whsec_${randomBytes(32).toString("base64")}`;
  const receiver = createServer().listen(0, "127.0.0.1");
  t.after(() => receiver.close());
  await once(receiver, "listening");
  const url = `http://127.0.0.1:${receiver.address().port}/`;
  const server = await serve(t, {
    handlers: {
      default: { builtin: "echo", on_end: "notify" },
      notify: { http: { url, signing_secret: secret } },
    },
  });
  const arrived = once(receiver, "request");
  const id = await server.submit("default", "hi");
  const [request, response] = await arrived;
  const body = await text(request);
  response.end();
  assert.equal(new Webhook(secret).verify(body, request.headers).id, id);
  assert.throws(() => new Webhook(secret).verify(`${body} `, request.headers));
});
