// Every page passes axe-core, and fits its screen.

import { serve, WORKER } from "../harness.js";

// Only Chromium can be told to prefer the dark theme.
const SCREENS = { Chromium: { width: 360, isDark: true }, Firefox: { width: 1024 } };

export default {
  async "every page passes axe-core, and fits its screen"(t, open, browser) {
    const retry = { max_attempts: 2, initial_backoff: "1ms" };
    const server = await serve(t, {
      data_dir: "data",
      pools: { default: { core_size: 1 } },
      handlers: { default: { ...WORKER, retry, params: { n: { default: 1 } } } },
      schedules: { rare: { cron: "0 0 29 2 *" } },
    });
    const colours = String.raw`print(*(f'\33[{n}m{n}' for n in range(30, 38)))`;
    const ids = [
      await server.submit("default", "reply = answer(b'[1]')"),
      await server.submit("default", `${colours}; reply = {'error': 'x' * 300}`, {
        "Threadmill-Key": "k".repeat(256),
      }),
    ];
    const page = await open(server, "", SCREENS[browser]);
    for (const [hash, text, dialog] of [
      ["overview", "WORKER_ERROR"],
      ["pools", "Average"],
      ["pools/default", "Workers", "Resize…"],
      ["tasks?handler=default", ids[0], "Rerun matching…"],
      [`tasks/${ids[0]}`, "Download"],
      [`tasks/${ids[1]}`, "Save the payload"],
      ["schedules", "Run now"],
      ["replicas", "of 4 GiB"],
      ["try", "curl -g"],
    ]) {
      await page.go(`#/${hash}`);
      await page.sees(text);
      await page.checkAccessible();
      if (!dialog) continue;
      await page.push(dialog);
      await page.checkAccessible();
    }
  },
};
