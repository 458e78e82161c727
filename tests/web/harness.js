// A real server on loopback, and a real browser.

import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { chromium } from "playwright-core";

export const ROOT = join(import.meta.dirname, "../..");
const BINARY = process.env.THREADMILL_BINARY ?? join(ROOT, "build/release/threadmill");

export const WORKER = {
  worker: ["/usr/bin/python3", "-ISB", join(ROOT, "tests/e2e/scripted_worker.py"), ""],
};
export const sh = (script, keys) => ({ command: ["sh", "-c", script], ...keys });

export function temporaryFolder(test) {
  const folder = mkdtempSync(join(tmpdir(), "threadmill-web-"));
  test.after(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

/** `files` are written into the server's folder. It is stopped after `test`. */
export async function serve(test, config = {}, files = {}) {
  const folder = temporaryFolder(test);
  const addresses = {
    listen: "127.0.0.1:0",
    metrics_listen: "127.0.0.1:0",
    http_listen: "127.0.0.1:0",
  };
  files = { ...files, "threadmill.yaml": JSON.stringify({ ...addresses, ...config }) };
  for (const [name, content] of Object.entries(files)) writeFileSync(join(folder, name), content);
  const child = spawn(BINARY, ["serve", "--config", "threadmill.yaml"], {
    cwd: folder,
    env: { ...process.env, TMPDIR: folder },
    stdio: ["ignore", "ignore", "pipe"],
  });
  const exited = once(child, "exit");
  const kill = () => (child.kill("SIGKILL"), exited);
  test.after(kill);
  const listening = await new Promise((resolve, reject) =>
    createInterface(child.stderr).on("line", (line) => {
      if (!line.startsWith("{")) reject(new Error(line));
      else if (line.includes('"listening"')) resolve(JSON.parse(line));
    }),
  );
  const url = `http://${listening.http_address}`;
  return {
    url,
    kill,
    address: listening.http_address,
    release: () => writeFileSync(join(folder, "go"), ""),
    async call(method, message = {}) {
      const headers = { "Content-Type": "application/json" };
      return (
        await fetch(`${url}/threadmill.v1.ExecutorService/${method}`, {
          method: "POST",
          headers,
          body: JSON.stringify(message),
        })
      ).json();
    },
    /** Returns the task's id once it has ended, or with `Prefer` once it is admitted. */
    async submit(handler, body = "", headers = {}) {
      const response = await fetch(`${url}/v1/handlers/${handler}`, {
        method: "POST",
        body,
        headers,
      });
      await response.arrayBuffer();
      return response.headers.get("Threadmill-Task-Id");
    },
  };
}

export const LATER = { Prefer: "respond-async" };

export const launchBrowser = () =>
  chromium.launch({
    executablePath: execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim(),
    args: [
      "--disable-gpu",
      "--disable-quic",
      "--disable-background-networking",
      "--disable-component-update",
    ],
  });
