// The Try page. Each copied command is run.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { ROOT, serve } from "../harness.js";

const PICTURE = join(ROOT, "docs/console.png");

async function runCopied(page, button, folder) {
  await page.push(button);
  const options = { cwd: folder, env: { PATH: process.env.PATH }, encoding: "utf8", stdio: "pipe" };
  return execFileSync("sh", ["-c", await page.paste()], options);
}

const showsImage = (page) =>
  page.until(() => page.evaluate(() => document.querySelector("main img")?.naturalWidth > 0));

export default {
  async "a handler is tried with text or a file, and the form outlasts a visit elsewhere"(t, open) {
    const greet = {
      command: ["sh", "-c", 'printf "%s " "$0"; cat', "{who}"],
      params: { who: { pattern: "[^!]+" } },
      content_type: "text/plain",
    };
    const server = await serve(
      t,
      { handlers: { a: { builtin: "echo" }, greet }, auth: { token_file: "token" } },
      { token: "it's$secret", "console.png": readFileSync(PICTURE) },
    );
    const page = await open(server, "#/try");
    await page.signIn("it's$secret");
    await page.choose("Handler", "greet");
    await page.fill("who", "!");
    await page.push("Run");
    await page.sees("INVALID_REQUEST");
    await page.fill("who", "O'Neil & $(co)");
    await page.fill("Payload, as text", "@it's");
    await page.push("Run");
    await page.sees("O'Neil & $(co) @it's");
    await page.push("Tasks");
    await page.sees("Newest first");
    await page.push("Try");
    await page.sees("O'Neil & $(co) @it's");
    assert.ok(!(await page.text()).includes("secret"));
    await assert.rejects(runCopied(page, "Copy", server.folder), /TOKEN: set it to your token/);
    assert.equal(
      await runCopied(page, "Copy with my token", server.folder),
      "O'Neil & $(co) @it's",
    );

    await page.choose("Handler", "a");
    await page.loses("@it's");
    await page.attach("Or as a file", PICTURE);
    await page.push("Run");
    await showsImage(page);
    await runCopied(page, "Copy with my token", server.folder);
    assert.ok(readFileSync(join(server.folder, "a-output.bin")).equals(readFileSync(PICTURE)));
    await (await page.page.$("form.actions button")).click();
    await page.saves(`a-${(await page.texts("a code"))[0]}.png`, readFileSync(PICTURE));
  },

  async "a function's form comes from its schema"(t, open) {
    const worker = [
      join(ROOT, "build/sdk-python/bin/python"),
      "-Bm",
      "threadmill.worker",
      "form_app:app",
    ];
    const env = { PYTHONPATH: `${ROOT}/sdk/python/src:${import.meta.dirname}` };
    const server = await serve(
      t,
      { apps: { shop: { worker, env } }, pools: { default: { core_size: 1 } } },
      { "console.png": readFileSync(PICTURE) },
    );
    const page = await open(server, "#/try?handler=order");
    await page.sees("Orders a drink.", "by default 1");
    await page.fill("name", 'a "b"');
    await page.choose("size", '"large"');
    await page.fill("count", "many");
    await page.push("Run");
    await page.sees("count is not a number.");
    await page.fill("count", "9007199254740993");
    await page.fill("extras", '["milk"]');
    await page.choose("iced", "true");
    await page.push("Run");
    await page.sees('{\n  "name": "a \\"b\\"",\n  "size": "large",\n  "count": 9007199254740993,');
    assert.match(
      await runCopied(page, "Copy", server.folder),
      /993, ?"extras": ?\["milk"\], ?"iced": ?true/,
    );

    await page.choose("Handler", "mirror");
    await page.attach("image", PICTURE);
    await page.choose("size", '"small"');
    await page.push("Run");
    await showsImage(page);
    assert.equal(
      JSON.parse(await runCopied(page, "Copy", server.folder)),
      readFileSync(PICTURE, "base64"),
    );
  },
};
