// The page of one task.

import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { LATER, serve, sh, WORKER } from "../harness.js";

const MARKUP = "<img src=x onerror=alert(1)>";

export default {
  async "a task is shown live, as text, and its output is saved but never runs"(t, open) {
    const server = await serve(t, {
      handlers: { default: { ...WORKER, content_type: "text/html" } },
    });
    const html = "<script>document.title = 1</script>";
    const id = await server.submit(
      "default",
      `say(None, log='${MARKUP}', progress=0.4, message='half', chunk=chunk(b'${html}'))
await_file('go'); reply = answer(b'.' * 300_000)`,
      LATER,
    );
    const page = await open(server, `#/tasks/${id}`);
    await page.sees(MARKUP, html, "40%: half");
    server.release();
    await page.sees("Only the first 64 KiB");
    await page.push("Download 293 KiB");
    await page.go("#/pools");
    await page.saves(`default-${id}.html`, html + ".".repeat(300_000));

    const direct = await page.page.browserContext().newPage();
    await direct.goto(`${server.url}/v1/tasks/${id}/output`, { waitUntil: "domcontentloaded" });
    assert.equal(await direct.title(), "");
  },

  async "a log follows its end as a terminal does, and outlasts the server"(t, open) {
    const script = `exec >&2; seq 200; printf '10%%\\r99%%\\r\\033[1;31mdone\\033[0m\\r\\n'
      until test -e go; do sleep 0.02; done; seq 30000; echo the end
      until test -e more; do sleep 0.02; done; echo and more; exec sleep 600`;
    const server = await serve(t, { handlers: { default: sh(script) }, drain_timeout: "1ms" });
    const page = await open(server, `#/tasks/${await server.submit("default", "", LATER)}`);
    const isAtEnd = () =>
      page.page.$eval(".log", (log) => log.scrollHeight - log.scrollTop - log.clientHeight < 2);
    await page.sees("200\ndone\n");
    assert.deepEqual(await page.texts(".log .bad.bold"), ["done\n"]);
    assert.ok(await isAtEnd());
    server.release();
    await page.sees("the end", "the last 64 KiB of 166 KiB");
    assert.ok(await isAtEnd());
    await page.page.$eval(".log", (log) => (log.scrollTop = 0));
    writeFileSync(join(server.folder, "more"), "");
    await page.sees("and more");
    assert.ok(!(await isAtEnd()));

    await page.page.setViewport({ width: 1280, height: 300 });
    await page.evaluate(() => scrollTo(0, 9999));
    server.signal("SIGTERM");
    await page.sees("may be out of date", "cancelled", "and more");
    assert.equal(
      await page.page.$eval(".banner", (banner) => banner.getBoundingClientRect().top),
      0,
    );
    await server.kill();
    await serve(t, { http_listen: server.address });
    await page.loses("may be out of date");
    await page.sees("and more");
  },

  async "a fork is a tree that shows its progress"(t, open) {
    const server = await serve(t, {
      pools: { default: { core_size: 3 } },
      handlers: { default: WORKER },
    });
    const fork = (...scripts) => {
      const tasks = scripts.map((script) => ({ handler: "default", payload: btoa(script) }));
      return `reply = ${JSON.stringify({ fork: { tasks, on_failure: "continue" } })}`;
    };
    const slow = "say(None, progress=0.4, message='half'); await_file('go')";
    const id = await server.submit(
      "default",
      fork("", "reply = {'error': 'broken'}", fork("", slow)),
      LATER,
    );
    const page = await open(server, `#/tasks/${id}`, { width: 360 });
    await page.sees("1 of 3 succeeded", "1 did not", "broken (WORKER_ERROR)", "1 of 2 succeeded");
    await page.push("Show children");
    await page.sees("40%: half");
    await page.checkAccessible();
    server.release();
    await page.sees("2 of 3 succeeded", "2 of 2 succeeded");
    await page.loses("40%: half");
    await page.push("1 did not");
    await page.sees("WORKER_ERROR");
    const [child, ...more] = await page.texts("td a");
    assert.deepEqual(more, []);
    await page.push("Rerun matching…");
    await page.sees("Rerun 1 task");
    await page.go("#/tasks?state=failed");
    await page.push("Rerun matching…");
    await page.sees("can be run again: 0.", "rerun with their parent, or by its id: 1.");
    await page.push("Close");
    await page.push(child);
    await page.sees(`Parent\n${id}`);
  },

  async "attempts and requests are shown in full, and a payload is saved"(t, open) {
    const retry = { max_attempts: 2, initial_backoff: "1h" };
    const server = await serve(t, {
      handlers: {
        default: { ...WORKER, retry },
        bad: sh("false", { params: { note: { default: "x" } } }),
      },
    });
    const error = `${"long ".repeat(40)}error`;
    const page = await open(
      server,
      `#/tasks/${await server.submit("default", `reply = {'error': '${error}'}`, LATER)}`,
    );
    await page.sees("Due", "Attempts");
    assert.ok(await page.page.$eval("td .prose", (cell) => cell.scrollWidth <= cell.clientWidth));
    assert.deepEqual(await page.texts("td .prose"), [`${error} (WORKER_ERROR)`]);
    await page.push("Show");
    await page.sees("reply = {");
    await page.push("Cancel…");
    await page.push("Cancel the task");
    await page.sees("(CANCELLED)");

    await page.go(`#/tasks/${await server.submit("bad?note=", `x${"é".repeat(40_000)}`)}`);
    await page.sees("note\nempty", "xééé", "Only the first 64 KiB");
    const bytes = Buffer.from([0, 255, 254]);
    const id = await server.submit("bad", bytes);
    await page.go(`#/tasks/${id}`);
    await page.sees("It is not text.");
    await page.push("Save the payload");
    await page.saves(`payload-${id}.bin`, bytes);
  },
};
