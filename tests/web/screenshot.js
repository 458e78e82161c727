// node tests/web/screenshot.js [FOLDER]: makes docs/console.png, from a server under load.
// With a folder, it puts pictures of every page there instead, in both themes and at two widths.

import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { launchBrowser, openConsole } from "./browser.js";
import { APP, LATER, ROOT, serve, sh, WORKER } from "./harness.js";

const RENDER = String.raw`read code; printf '\033[32mrendering\033[0m\n' >&2; sleep 0.2; echo done; exit $code`;
const SCHEMA = {
  properties: { to: { type: "string" }, tone: { enum: ["plain", "warm"], default: "plain" } },
  required: ["to"],
};
const DECLARATION = { version: "2.4.1", handlers: [{ name: "send_email", input_schema: SCHEMA }] };

const folder = process.argv[2];
const cleanups = [];
const scope = { after: (cleanup) => cleanups.unshift(cleanup) };
const server = await serve(
  scope,
  {
    data_dir: "data",
    pools: {
      default: { core_size: 2, max_size: 8, growth: "threads_first", queue_capacity: 60 },
      models: { core_size: 3 },
      mail: {},
    },
    apps: { shop: { remote: true, pool: "mail" } },
    handlers: {
      render: sh(RENDER, { params: { width: { pattern: "[0-9]+", default: 640 } } }),
      classify: { ...WORKER, pool: "models", timeout: "1s", kill_grace: "10ms" },
    },
    schedules: { nightly: { handler: "render", cron: "30 2 * * *", time_zone: "Europe/Berlin" } },
  },
  { "shop.json": JSON.stringify(DECLARATION) },
);
server.work("shop", "--worker", "--", ...APP, "shop.json");
const browser = await launchBrowser("Chromium");
const page = await openConsole(scope, browser, server, "", { width: 1200 });

const failed = await server.submit("render", "3\n");
for (let tick = 1; tick <= 240; ++tick) {
  const key = { ...LATER, "Threadmill-Key": `customer-${tick % 7}` };
  if (Math.random() < 0.6 + 0.4 * Math.sin(tick / 20))
    await server.submit("render", tick % 30 ? "0\n" : "3\n", key);
  await server.submit("classify", `time.sleep(${tick % 70 ? 0.08 : 5})`, key);
  if (tick % 24 === 0) await server.submit("send_email", "", key);
  await setTimeout(70);
}

if (!folder) {
  await page.page.setViewport({ width: 1200, height: 720 });
  await page.sees(/3 tasks\s+classify/);
  await page.page.screenshot({ path: join(ROOT, "docs/console.png"), fullPage: true });
}
const children = ["", "reply = {'error': 'the page is blank'}", ""].map((script) => ({
  handler: "classify",
  payload: btoa(script),
}));
const fork = { tasks: [...children, { handler: "render", delay: 3600 }], on_failure: "continue" };
const parent = await server.submit("classify", `reply = ${JSON.stringify({ fork })}`, LATER);
const PAGES = {
  overview: "overview",
  pools: "pools",
  pool: "pools/models",
  remote: "pools/mail",
  tasks: "tasks?state=failed",
  task: `tasks/${failed}`,
  fork: `tasks/${parent}`,
  schedules: "schedules",
  replicas: "replicas",
  try: "try?handler=send_email",
  "sign-in": "sign-in",
};
for (const [name, hash] of Object.entries(folder ? PAGES : {})) {
  await page.go(`#/${hash}`);
  await setTimeout(500);
  await page.loses("Loading…");
  for (const theme of ["light", "dark"]) {
    await page.page.emulateMediaFeatures([{ name: "prefers-color-scheme", value: theme }]);
    for (const width of [1200, 360]) {
      await page.page.setViewport({ width, height: 500 });
      const path = join(folder, `${theme}-${width}-${name}.png`);
      await page.page.screenshot({ path, fullPage: true });
    }
  }
}
for (const cleanup of cleanups) await cleanup();
await browser.close();
