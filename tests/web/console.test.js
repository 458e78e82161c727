// The console, in each browser. To run one case: node --test --test-name-pattern 'Firefox.*log' FILE

import { after, describe, test } from "node:test";
import { BROWSERS, launchBrowser, openConsole } from "./browser.js";
import access from "./console/access.js";
import bulk from "./console/bulk.js";
import looks from "./console/looks.js";
import pools from "./console/pools.js";
import task from "./console/task.js";
import tryPage from "./console/try.js";

for (const name of Object.keys(BROWSERS)) {
  describe(name, () => {
    let launched;
    after(async () => (await launched)?.close());
    const cases = { ...pools, ...bulk, ...task, ...tryPage, ...access, ...looks };
    for (const [title, run] of Object.entries(cases)) {
      test(title, async (t) => {
        const browser = await (launched ??= launchBrowser(name));
        await run(t, (...args) => openConsole(t, browser, ...args), name);
      });
    }
  });
}
