// Finding tasks, and changing those that match.

import assert from "node:assert/strict";
import { eventually, LATER, serve, sh } from "../harness.js";
import { slowProxy } from "../proxies.js";

const DELAYED = { ...LATER, "Threadmill-Delay": "1h" };
const MARKUP = "<img src=x onerror=alert(1)>";

const list = async (server, filter) =>
  (await server.call("ListTasks", { filter, pageSize: 1000 })).tasks;

export default {
  async "tasks are found newest first, by a filter that is in the address"(t, open) {
    const server = await serve(t, { handlers: { default: { builtin: "echo" }, bad: sh("false") } });
    const page = await open(server, "#/tasks", { zone: "Asia/Tokyo" });
    await page.sees("There are no tasks yet");
    const ids = [];
    for (let i = 0; i < 55; ++i) {
      const headers = { "Threadmill-Key": MARKUP, "Idempotency-Key": `r${i}` };
      ids.push(await server.submit(i % 20 ? "default" : "bad", "", headers));
    }
    const shows = (wanted) =>
      page.until(async () => String(await page.texts("td a code")) === String(wanted), wanted);
    await page.tabTo("Refresh");
    await page.keyboard.press("Enter");
    await shows(ids.slice(5).reverse());
    assert.equal(await page.focused(), "Refresh");
    await page.sees(MARKUP);
    await page.push("Older");
    await shows(ids.slice(0, 5).reverse());

    await page.go("#/tasks?since=2001-01-01T00:00:07.5Z");
    await page.until(async () => (await page.valueOf("Made since")) === "2001-01-01T09:00:07");
    await page.fill("Failure reason", "exit_code");
    await page.keyboard.press("Enter");
    await shows([ids[40], ids[20], ids[0]]);
    assert.match(await page.evaluate(() => location.hash), /reason=exit_code&since=.*07\.5Z$/);
    await page.fill("Request id", "r20 ");
    await page.keyboard.press("Enter");
    await shows([ids[20]]);
    for (let i = 0; i < 2; ++i) {
      await page.fill("Key", "typed");
      await page.push("Clear");
      await page.until(async () => (await page.valueOf("Key")) === "");
      await shows(ids.slice(5).reverse());
    }

    for (const [hash, text] of [
      ["#/tasks?pool=gone", "UNKNOWN_POOL"],
      ["#/tasks?until=2025-01-01T00:00:00+02:00", "INVALID_REQUEST"],
      ["#/tasks/100%", "UNKNOWN_TASK"],
      ["#//nowhere", "Overview"],
      ["#/nowhere", "No such page"],
    ]) {
      await page.go(hash);
      await page.sees(text);
    }
  },

  async "a change in bulk touches only the tasks that were confirmed"(t, open) {
    const server = await serve(t);
    const submit = (key) => server.submit("echo", "", { ...DELAYED, "Threadmill-Key": key });
    for (const key of "aaaaaab") await submit(key);
    const proxy = await slowProxy(t, server);
    const page = await open(proxy, "#/tasks?key=b");
    await page.push("Wake matching…", 2);
    await page.push("Wake 1 task");
    await page.hears("1 task woken.");

    await page.fill("Key", "a");
    await page.sees("Press Find before");
    await page.loses("Cancel matching…");
    await page.push("Find");
    await page.push("Cancel matching…");
    await page.sees("Cancel 6 tasks");
    await page.evaluate(() => history.back());
    await page.loses("Cancel 6 tasks");
    await page.evaluate(() => history.forward());
    await page.until(async () => (await page.valueOf("Key")) === "a");

    await page.push("Cancel matching…");
    await page.sees("Cancel 6 tasks");
    assert.deepEqual(await page.texts("dialog dl div"), ["Keya"]);
    for (const key of "aaaa") await submit(key);
    const release = proxy.hold("CancelTasks");
    await page.push("Cancel 6 tasks", 2);
    await page.sees("Working…");
    await page.keyboard.press("Enter");
    release();
    await page.hears("6 tasks cancelled.");
    assert.equal((await list(server, { states: ["TASK_STATE_SCHEDULED"] })).length, 4);

    await page.go("#/tasks?state=succeeded");
    await page.sees("succeeded\techo");
    await page.push("Cancel matching…");
    await page.sees("have not ended: 0.");
    assert.deepEqual(await page.texts("dialog button"), ["Close"]);
  },

  async "a rerun waits for room, and repeats each task once although those fail again"(t, open) {
    const server = await serve(t, { pools: { default: { core_size: 2, queue_capacity: 20 } } });
    const pause = (paused) =>
      server.call("UpdatePool", { pool: "default", settings: { paused }, updateMask: "paused" });
    const failed = [];
    for (let i = 0; i < 60; ++i)
      failed.push(await server.submit("sleep", "1h", { "Threadmill-Timeout": "1ms" }));
    const page = await open(server, `#/tasks/${failed[0]}`);
    await page.push("Rerun…", 2);
    await page.push("Rerun the task");
    await page.sees("Rerun of", "timed out");
    const [{ id: again }] = await list(server, { rerunOf: failed[0] });
    await page.push(failed[0]);
    await page.sees(`Rerun as\n${again}`);

    await pause(true);
    await page.go("#/tasks?handler=sleep");
    await page.push("Rerun matching…");
    await page.sees("Left out, since a task is rerun only once: 1.");
    await page.push("Rerun 60 tasks");
    await page.sees("20 of 60 rerun. The rest wait for room");
    await pause(false);
    await page.hears("60 tasks rerun.");
    await eventually(
      async () => (await list(server, { states: ["TASK_STATE_TIMED_OUT"] })).length === 121,
    );
    const repeated = (await list(server, {})).map(({ rerunOf }) => rerunOf).filter(Boolean);
    assert.deepEqual(repeated.sort(), [...failed, again].sort());
  },
};
