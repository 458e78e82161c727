// node tests/web/screenshot.js [FOLDER]: makes docs/console.png, from a server under load.
// With a folder, it puts a picture of every screen there instead.

import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { LATER, launchBrowser, ROOT, serve, sh, WORKER } from "./harness.js";

const folder = process.argv[2];
const cleanups = [];
const server = await serve(
  { after: (cleanup) => cleanups.unshift(cleanup) },
  {
    pools: {
      default: {
        core_size: 2,
        max_size: 8,
        growth: "threads_first",
        queue_capacity: 60,
        keep_alive: "2s",
      },
      models: { core_size: 4 },
    },
    handlers: {
      render: sh("read code; echo rendering >&2; sleep 0.3; echo done; exit $code", {
        retry: { max_attempts: 2 },
        params: { width: { pattern: "[0-9]+", default: 640 } },
      }),
      classify: { ...WORKER, pool: "models" },
    },
  },
);
const browser = await launchBrowser();
const page = await browser.newPage({ viewport: { width: 1200, height: 900 } });
await page.goto(server.url);

const failed = await server.submit("render", "3\n");
for (let tick = 0; tick < 560; ++tick) {
  const load = 1.3 + Math.sin(tick / 42 + 0.6) * 0.9;
  for (let i = Math.random(); i < load; ++i) {
    await server.submit("render", Math.random() < 0.07 ? "3\n" : "0\n", {
      ...LATER,
      "Threadmill-Key": `customer-${tick % 7}`,
    });
  }
  if (Math.random() < 0.8) await server.submit("classify", "time.sleep(0.12)", LATER);
  await setTimeout(45);
}

await page.screenshot({ path: join(folder ?? join(ROOT, "docs"), "console.png") });
for (const [colorScheme, width] of folder
  ? [
      ["light", 1200],
      ["dark", 380],
    ]
  : []) {
  await page.emulateMedia({ colorScheme });
  await page.setViewportSize({ width, height: 800 });
  for (const [i, hash] of [
    "pools/models",
    "tasks?handler=render",
    `tasks/${failed}`,
    "try?handler=render",
    "sign-in",
  ].entries()) {
    await page.goto(`${server.url}/#/${hash}`);
    await setTimeout(300);
    await page.screenshot({ path: join(folder, `${colorScheme}-${i}.png`) });
  }
}
await browser.close();
for (const cleanup of cleanups) await cleanup();
