// What each kind of token is shown.

import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { LATER, serve, WORKER } from "../harness.js";
import { slowProxy } from "../proxies.js";

const DELAYED = { ...LATER, "Threadmill-Delay": "1h" };

function revoke(server, file) {
  writeFileSync(join(server.folder, file), "another");
  server.signal("SIGHUP");
}

export default {
  async "a viewer sees no control that would be refused, and a revoked token is said to be"(
    t,
    open,
  ) {
    const server = await serve(
      t,
      {
        auth: { token_file: "client", viewer_token_file: "viewer" },
        handlers: { default: WORKER },
      },
      { client: "c", viewer: "v" },
    );
    const id = await server.submit("default", "", { ...DELAYED, Authorization: "Bearer c" });
    const page = await open(server, `#/tasks/${id}`);
    await page.signIn("wrong");
    await page.sees("does not accept");
    await page.checkAccessible();
    await page.signIn("v");
    for (const [hash, text, buttons] of [
      [`tasks/${id}`, "Timeline", ["Show"]],
      ["pools/default", "Workers", []],
      ["try", "may only read", []],
      ["tasks?state=scheduled", id, ["Find", "Clear", "Refresh"]],
    ]) {
      await page.go(`#/${hash}`);
      await page.sees(text);
      assert.deepEqual(await page.texts("button"), ["Sign out", ...buttons]);
    }
    await page.push("Sign out");
    await page.signIn("c");
    await page.sees("Cancel matching…");
    revoke(server, "client");
    await page.sees("no longer accepts your token");
    await page.loses(id);
  },

  async "a named client sees only its own, and an admin can filter by client"(t, open) {
    const clients = {
      acme: { token_file: "acme", handlers: ["echo"] },
      other: { token_file: "other" },
    };
    const tokens = { admin: "admin".repeat(8), acme: "acme".repeat(8), other: "other".repeat(8) };
    const server = await serve(t, { auth: { admin_token_file: "admin", clients } }, tokens);
    const submit = (name) =>
      server.submit("echo", name, { Authorization: `Bearer ${tokens[name]}` });
    const [own, others] = [await submit("acme"), await submit("other")];
    const proxy = await slowProxy(t, server);
    const page = await open(proxy);
    await page.signIn(tokens.acme);
    await page.sees("as acme", own);
    assert.deepEqual(await page.texts("nav a, td a"), ["Tasks", "Try", own]);
    await page.push(own);
    await page.sees("Download 4 B");
    assert.deepEqual(await page.texts("h2, .problem"), ["Timeline", "Output"]);
    await page.go(`#/tasks/${others}`);
    await page.sees("UNKNOWN_TASK");
    await page.push("Try");
    await page.sees("curl -g");
    assert.deepEqual(await page.texts("option"), ["echo (builtin)"]);
    assert.equal(proxy.count("ListReplicas"), 0);

    await page.push("Sign out");
    await page.signIn(tokens.admin);
    await page.push("Tasks");
    await page.sees(own, others);
    await page.fill("Client", "other");
    await page.keyboard.press("Enter");
    await page.until(async () => String(await page.texts("td a")) === others);
  },

  async "where only changes need a token, a wrong or revoked one is noticed"(t, open) {
    const token = "a".repeat(32);
    const server = await serve(t, { auth: { admin_token_file: "admin" } }, { admin: token });
    const page = await open(server);
    await page.push("Sign in");
    await page.signIn("wrong");
    await page.sees("does not accept that token");
    await page.signIn(token);
    await page.sees("as admin");
    revoke(server, "admin");
    await page.sees("no longer accepts your token as an admin's");
  },
};
