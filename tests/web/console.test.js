// The console, in Chromium.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer, request } from "node:http";
import { after, test } from "node:test";
import axe from "axe-core";
import { LATER, launchBrowser, serve, sh, WORKER } from "./harness.js";

const MARKUP = "<img src=x onerror=alert(1)>";
const browser = await launchBrowser();
after(() => browser.close());

/** The test fails if the page throws, breaks its policy, or loads anything from elsewhere. */
async function open(t, server, hash = "", options = {}) {
  const context = await browser.newContext({
    permissions: ["clipboard-read", "clipboard-write"],
    ...options,
  });
  const page = await context.newPage();
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.message));
  page.on(
    "console",
    (line) => /Content.Security.Policy|Trusted/.test(line.text()) && faults.push(line.text()),
  );
  page.on("request", (request) => request.url().includes(server.url) || faults.push(request.url()));
  t.after(async () => {
    await context.close();
    assert.deepEqual(faults, []);
  });
  await page.goto(`${server.url}/${hash}`);
  return Object.assign(page, {
    sees: (text) => page.getByText(text).first().waitFor(),
    push: (name) => page.getByRole("button", { name }).last().click(),
  });
}

async function checkAccessible(page) {
  await page.evaluate(axe.source);
  const { violations } = await page.evaluate(() => axe.run());
  assert.deepEqual(
    violations.map(({ id, nodes }) => `${id}: ${nodes[0].html}`),
    [],
    page.url(),
  );
  assert.ok(
    await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth),
    `${page.url()} is too wide`,
  );
}

test("a pool shows why a task is queued or refused, and is resized, paused and drained", async (t) => {
  const server = await serve(t, { pools: { default: { core_size: 1, queue_capacity: 1 } } });
  const page = await open(t, server);
  await page.sees("starts at once");
  await page.sees((await server.call("Stats")).instance);
  await server.submit("sleep", "1h", LATER);
  await page.sees("is queued. Every slot is taken");
  await server.submit("sleep", "1h", LATER);
  await page.sees("is refused. Pool");

  await page.getByRole("link", { name: "default" }).click();
  await page.push("Resize…");
  await page.getByLabel("Core size").fill("3");
  await page.push("Resize");
  await page.sees("max_size is 1, below core_size 3");
  await page.getByLabel("Max size").fill("3");
  await page.keyboard.press("Enter");
  await page.sees("core 3, max 3");
  await page.getByRole("button", { name: "Pause" }).focus();
  await page.keyboard.press("Enter");
  await page.sees("The pool is paused");
  await page.keyboard.press("Enter"); // The button has kept the focus.
  await page.sees("starts at once");
  await page.push("Drain…");
  await page.keyboard.press("Escape");
  assert.equal((await server.call("Stats")).pools[0].runState, "RUN_STATE_RUNNING");
  await page.push("Drain…");
  await page.push("Drain for good");
  await page.sees("is shut down");
});

test("it works behind a proxy that adds a prefix", async (t) => {
  const server = await serve(t);
  const prefix = "/some/prefix";
  const proxy = createServer((incoming, outgoing) => {
    if (!incoming.url.startsWith(`${prefix}/`)) return outgoing.writeHead(404).end();
    const { method, headers } = incoming;
    const upstream = request(server.url + incoming.url.slice(prefix.length), { method, headers });
    upstream.on("response", (reply) =>
      reply.pipe(outgoing.writeHead(reply.statusCode, reply.headers)),
    );
    incoming.pipe(upstream).on("error", () => outgoing.destroy());
  }).listen(0, "127.0.0.1");
  await once(proxy, "listening");
  t.after(() => proxy.close().closeAllConnections());
  const url = `http://127.0.0.1:${proxy.address().port}${prefix}`;
  const page = await open(t, { url }, "#/try?handler=echo");
  await page.sees(`${url}/v1/handlers/echo`);
  await page.getByRole("textbox").first().fill("through the proxy");
  await page.push("Run");
  await page.waitForURL(/prefix\/#\/tasks\//);
  await page.sees("through the proxy");
});

test("workers are listed and restarted", async (t) => {
  const server = await serve(t, {
    pools: { default: { core_size: 1 } },
    handlers: { default: WORKER },
  });
  const page = await open(t, server, "#/pools/default");
  await page.push("Restart workers…");
  await page.push("Restart");
  await page.sees("are replaced");
  const { pid } = (await server.call("Stats")).pools[0].workers.find(({ ready }) => ready);
  await page.getByRole("cell", { name: String(pid), exact: true }).waitFor();
});

test("tasks are found newest first, by a filter that is in the address, and changed in bulk", async (t) => {
  const server = await serve(t, { handlers: { default: { builtin: "echo" }, bad: sh("false") } });
  const page = await open(t, server, "#/tasks");
  await page.sees("There are no tasks yet");
  const ids = [];
  for (let i = 0; i < 55; ++i)
    ids.push(await server.submit(i % 20 ? "default" : "bad", "", { "Threadmill-Key": MARKUP }));
  const shown = async (last) => {
    await page.locator("tbody tr:last-child").getByText(last, { exact: true }).waitFor();
    return page.locator("tbody code").allTextContents();
  };
  await page.push("Refresh");
  assert.deepEqual(await shown(ids[5]), ids.slice(5).reverse());
  await page.getByRole("link", { name: "Older" }).click();
  assert.equal((await shown(ids[0])).length, 5);
  await page.getByLabel("Failure reason").fill("exit_code");
  await page.getByLabel("Made since").fill("2001-01-01T00:00");
  await page.keyboard.press("Enter");
  await page.waitForURL(/reason=exit_code&since=200/);
  await page.reload();
  assert.deepEqual(await shown(ids[0]), [ids[40], ids[20], ids[0]]);
  await page.sees(MARKUP);

  for (let i = 0; i < 2; ++i)
    await server.submit("default", "", {
      ...LATER,
      "Threadmill-Delay": "1h",
      "Threadmill-Key": `k${i}`,
    });
  await page.goto(`${server.url}/#/tasks?key=k0`);
  await page.sees("k0");
  await page.push("Wake matching…");
  await page.push("Wake 1 task");
  await page.sees("1 task woken");
  await page.goto(`${server.url}/#/tasks?state=scheduled`);
  await page.sees("k1");
  await page.push("Cancel matching…");
  await page.push("Cancel 1 task");
  await page.sees("No task matches");
  await page.goto(`${server.url}/#/tasks?pool=gone`);
  await page.sees("UNKNOWN_POOL");
});

test("a task is shown live, as text, and its output can be saved but never runs", async (t) => {
  const server = await serve(t, {
    handlers: { default: { ...WORKER, content_type: "text/html" } },
  });
  const html = "<script>document.title = 1</script>";
  const id = await server.submit(
    "default",
    `say(None, log='${MARKUP}', progress=0.4, message='half', chunk=chunk(b'${html}'))
await_file('go'); reply = answer(b'.' * 3_000_000)`,
    LATER,
  );
  const page = await open(t, server, `#/tasks/${id}`);
  for (const text of [MARKUP, html, "40% half"]) await page.sees(text);
  server.release();
  await page.sees("Only the first 64 KiB");
  const [download] = await Promise.all([page.waitForEvent("download"), page.push("Download")]);
  assert.equal(readFileSync(await download.path(), "utf8"), html + ".".repeat(3_000_000));

  const direct = await browser.newPage();
  await direct.goto(`${server.url}/v1/tasks/${id}/output`, { waitUntil: "domcontentloaded" });
  assert.equal(await direct.title(), "");
  await page.goto(`${server.url}/#/tasks/nope`);
  await page.sees("UNKNOWN_TASK");
});

test("a task's attempts are shown, and it can be cancelled", async (t) => {
  const server = await serve(t, {
    handlers: { default: sh("exit 7", { retry: { max_attempts: 2, initial_backoff: "1h" } }) },
  });
  const page = await open(t, server, `#/tasks/${await server.submit("default", "", LATER)}`);
  await page.getByRole("cell", { name: "code 7" }).waitFor();
  await page.sees("Due");
  await page.push("Cancel…");
  await page.push("Cancel the task");
  await page.sees("(CANCELLED)");
});

test("a handler is tried with text or a file, and the curl command does the same", async (t) => {
  const greet = {
    command: ["sh", "-c", 'printf "%s " "$0"; cat', "{who}"],
    params: { who: { pattern: "[^!]+" } },
  };
  const server = await serve(t, { handlers: { a: { builtin: "echo" }, greet } });
  const page = await open(t, server, "#/try");
  await page.getByLabel("Handler").selectOption("greet");
  await page.getByLabel("who").fill("!");
  await page.push("Run");
  await page.sees("INVALID_REQUEST");
  await page.getByLabel("who").fill("O'Neil & $(co)");
  await page.getByLabel("Payload, as text").fill("@it's");
  await page.push("Copy");
  await page.sees("copied");
  const command = await page.evaluate(() => navigator.clipboard.readText());
  assert.equal(
    execFileSync("sh", ["-c", command], { encoding: "utf8", stdio: "pipe" }),
    "O'Neil & $(co) @it's",
  );
  await page
    .getByLabel("Or as a file")
    .setInputFiles({ name: "f", mimeType: "text/plain", buffer: Buffer.from("filed") });
  await page.push("Run");
  await page.sees("O'Neil & $(co) filed");
});

test("a viewer signs in, and sees no control that would be refused", async (t) => {
  const server = await serve(
    t,
    { auth: { token_file: "client", viewer_token_file: "viewer" }, handlers: { default: WORKER } },
    { client: "c", viewer: "v" },
  );
  const id = await server.submit("default", "", {
    ...LATER,
    "Threadmill-Delay": "1h",
    Authorization: "Bearer c",
  });
  const page = await open(t, server, `#/tasks/${id}`);
  const signIn = async (token) => {
    await page.getByLabel("Token").fill(token);
    await page.keyboard.press("Enter");
  };
  await signIn("wrong");
  await page.sees("does not accept");
  await checkAccessible(page);
  await signIn("v");
  for (const [hash, text, buttons] of [
    [`tasks/${id}`, "Timeline", []],
    ["pools/default", "Workers", []],
    ["try", "may only read", []],
    ["tasks?state=scheduled", id, ["Find", "Refresh"]],
  ]) {
    await page.goto(`${server.url}/#/${hash}`);
    await page.sees(text);
    assert.deepEqual(await page.getByRole("button").allTextContents(), ["Sign out", ...buttons]);
  }
  await page.push("Sign out");
  await signIn("c");
  await page.sees("Cancel matching…");
});

test("it says when the connection is lost, and recovers by itself", async (t) => {
  const first = await serve(t);
  const page = await open(t, first);
  await page.sees("starts at once");
  await first.kill();
  await page.sees("The connection is lost");
  await page.getByRole("link", { name: "Tasks" }).click();
  await page.sees("cannot be reached");
  await serve(t, { http_listen: first.address });
  await page.sees("There are no tasks yet");
  assert.equal(await page.getByText("The connection is lost").count(), 0);
});

for (const [colorScheme, width] of [
  ["light", 1280],
  ["dark", 360],
]) {
  test(`every screen passes axe-core, ${colorScheme} and ${width} wide`, async (t) => {
    const retry = { max_attempts: 2, initial_backoff: "1ms" };
    const server = await serve(t, {
      handlers: { default: { ...WORKER, retry, params: { n: { default: 1 } } } },
    });
    const ids = [
      await server.submit("default", "print('hi')"),
      await server.submit("default", "print('no'); reply = {'error': 'bad'}"),
    ];
    const page = await open(t, server, "", { colorScheme, viewport: { width, height: 800 } });
    for (const [hash, text] of [
      ["pools", "Each second"],
      ["tasks", ids[0]],
      [`tasks/${ids[0]}`, "Download"],
      [`tasks/${ids[1]}`, "[attempt 2]"],
      ["try", "curl -g"],
      ["pools/default", "Workers"],
    ]) {
      await page.goto(`${server.url}/#/${hash}`);
      await page.sees(text);
      await checkAccessible(page);
    }
    await page.push("Resize…");
    await checkAccessible(page);
  });
}

test("a schedule can be run now, and its failed task shows its request and runs again", async (t) => {
  const server = await serve(t, {
    handlers: { default: sh("test -e go") },
    schedules: { nightly: { cron: "0 0 29 2 *", time_zone: "Asia/Tokyo", payload: MARKUP } },
  });
  const page = await open(t, server, "#/schedules");
  await page.sees("0 0 29 2 * Asia/Tokyo");
  await checkAccessible(page);
  await page.push("Run now");
  await page.sees(MARKUP);
  await page.push("Run again…");
  await page.push("Rerun 1 task");
  await page.sees("1 task rerun");

  await page.goto(`${server.url}/#/tasks?state=failed`);
  const [, again] = (await server.call("ListTasks")).tasks;
  await server.call("GetTask", { id: again.id, waitTimeout: "60s" });
  server.release();
  await page.push("Rerun matching…");
  await page.push("Rerun 1 task");
  await page.goto(`${server.url}/#/tasks/${(await server.call("ListTasks")).tasks[1].id}`);
  await page.sees("Repeats");
});

test("a bad time in the address is refused, and a wrong admin token too", async (t) => {
  const server = await serve(t, { auth: { admin_token_file: "admin" } }, { admin: "a".repeat(32) });
  const page = await open(t, server, "#/tasks?until=2025-01-01T00:00:00+02:00");
  await page.sees("INVALID_REQUEST");
  await page.goto(`${server.url}/#/sign-in`);
  await page.getByLabel("Token").fill("wrong");
  await page.push("Sign in");
  await page.sees("does not accept that token");
});
