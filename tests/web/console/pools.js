// The overview, the pools, their workers and replicas, and the schedules.

import assert from "node:assert/strict";
import { APP, database, LATER, serve, sh, WORKER } from "../harness.js";
import { secureNginx, slowProxy } from "../proxies.js";

const poolOf = async (server, name = "default") =>
  (await server.call("Stats", { pool: name })).pools[0];

export default {
  async "the overview shows figures, and leads from a cause to its tasks"(t, open) {
    const handlers = {
      mail: sh("read code; exit $code"),
      slow: { builtin: "sleep", timeout: "1ms" },
    };
    const server = await serve(t, { handlers, data_dir: "data" });
    const page = await open(server);
    await page.sees("Nothing needs attention");
    const ids = [];
    for (const code of "0707") ids.push(await server.submit("mail", `${code}\n`));
    await server.submit("slow", "1h");
    await page.sees(/mail\tdefault\t[\d.]+\/(s|min)\s+50%\t≤ .*\t2\t2\n/);
    await page.page.reload();
    await page.sees(
      "Handler mail: 2 tasks failed",
      /2 tasks\tmail\tEXIT_CODE\s+.*code 7/,
      /1 task\tslow\tTIMEOUT/,
    );
    await page.push("2 tasks");
    await page.sees(ids[1]);
    assert.deepEqual(await page.texts("td a code"), [ids[3], ids[1]]);
    await page.push("Replicas");
    await page.sees(server.instance, /\tup\t[\d.]+ [KM]iB/);
  },

  async "a pool is paused, resized and drained with the keyboard alone"(t, open) {
    const server = await serve(t, { pools: { default: { core_size: 1, queue_capacity: 1 } } });
    const page = await open(server, "#/pools/default");
    await page.sees("starts at once");
    for (let i = 0; i < 3; ++i) await server.submit("sleep", "1h", LATER);
    await page.sees("is refused. Pool", "Refused\n1");

    await page.tabTo("Resize…");
    await page.keyboard.press("Enter");
    await page.fill("Core size", "3");
    await page.keyboard.press("Enter");
    await page.sees("max_size is 1, below core_size 3");
    const change = { pool: "default", settings: { queueCapacity: 9 }, updateMask: "queueCapacity" };
    await server.call("UpdatePool", change);
    await page.fill("Max size", "3");
    await page.keyboard.press("Enter");
    await page.hears("is resized");
    await page.sees("core 3, max 3");
    assert.equal((await poolOf(server)).settings.queueCapacity, "9");
    assert.equal(await page.focused(), "Resize…");

    await page.tabTo("Drain…");
    await page.keyboard.press("Enter");
    await page.sees("It also runs its");
    await page.keyboard.press("Escape");
    await page.loses("Drain for good");
    await page.keyboard.press("Enter");
    assert.equal((await poolOf(server)).runState, "RUN_STATE_RUNNING");
    await page.tabTo("Drain for good");
    await page.keyboard.press("Enter");
    await page.sees("is shut down");
  },

  async "a double click or a second press acts once, however slow the reply"(t, open) {
    const server = await serve(t, {
      pools: { default: { core_size: 1 } },
      handlers: { default: WORKER },
      schedules: { rare: { cron: "0 0 29 2 *" } },
    });
    const proxy = await slowProxy(t, server);
    const page = await open(proxy, "#/pools/default", { zone: "Asia/Tokyo" });
    // The second click comes when the first has already turned the button into Resume.
    await page.push("Pause");
    await page.find("button", "Resume");
    await (
      await page.find("button", "Resume")
    ).evaluate((button) =>
      button.dispatchEvent(new MouseEvent("click", { detail: 2, bubbles: true })),
    );
    await page.push("Restart workers…", 2);
    assert.equal((await page.texts("dialog")).length, 1);
    await page.push("Restart", 2);
    await page.hears("are replaced");
    await page.sees(`\t${(await poolOf(server)).workers.find(({ ready }) => ready).pid}\t`);

    await page.push("Schedules");
    await page.sees("not yet", "09:00:00 GMT+9");
    const release = proxy.hold("RunSchedule");
    await page.push("Run now", 2);
    await page.keyboard.press("Enter");
    await page.loses("not yet");
    release();
    await page.hears("is submitted");
    assert.deepEqual(["UpdatePool", "RestartWorkers", "RunSchedule"].map(proxy.count), [1, 1, 1]);
  },

  async "two replicas behind nginx, over TLS and under a prefix, show as one service"(t, open) {
    const config = {
      postgres: { url: { file: "url" } },
      pools: { default: { durable: true, core_size: 2 }, far: { durable: true }, own: {} },
      apps: { models: { remote: true, pool: "far" } },
      handlers: { default: { builtin: "echo" }, local: { builtin: "echo", pool: "own" } },
    };
    const declare = (version) => JSON.stringify({ version, handlers: [{ name: "guess" }] });
    const files = { url: await database(t), v1: declare("v1"), v2: declare("v2") };
    const servers = [await serve(t, config, files), await serve(t, config, files)];
    servers.sort((a, b) => a.instance.localeCompare(b.instance));
    servers.forEach((server, i) => server.work("models", "--worker", "--", ...APP, `v${i + 1}`));
    const site = await secureNginx(t, servers);
    const page = await open(site, "#/try?handler=default");
    await page.sees(`${site.url}/v1/handlers/default`);
    await page.fill("Payload, as text", "far away");
    await page.push("Run");
    await page.push("Download 8 B");
    await page.saves(`default-${(await page.texts("a code"))[0]}.txt`, "far away");

    await page.push("Replicas");
    await page.sees(...servers.map(({ instance }) => instance));
    await page.go("#/pools/far");
    await page.sees("1 worker of version v1", "1 worker of version v2", "0 in 1 slot");
    await page.go("#/pools/default");
    await page.sees("core 4", "2 replicas");
    await page.push("Drain…");
    await page.sees("stay in PostgreSQL, for the other replicas");
    await page.push("Drain for good");
    await page.hears("is draining");
    await page.go("#/pools/own");
    await page.sees("starts at once.\n");
    await page.push("Pause");
    await page.hears("own is paused");
    const states = servers.map(async (server) => [
      (await poolOf(server)).runState === "RUN_STATE_RUNNING",
      (await poolOf(server, "own")).settings.paused,
    ]);
    assert.deepEqual(await Promise.all(states), [
      [false, true],
      [true, false],
    ]);
  },
};
