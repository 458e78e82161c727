// Real servers on loopback.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout } from "node:timers/promises";

export const ROOT = join(import.meta.dirname, "../..");
const BINARY = process.env.THREADMILL_BINARY ?? join(ROOT, "build/release/threadmill");
const PATIENCE_MS = Number(process.env.THREADMILL_PATIENCE_MS ?? 60_000);

export const WORKER = {
  worker: ["/usr/bin/python3", "-ISB", join(ROOT, "tests/e2e/scripted_worker.py"), ""],
};
export const APP = ["/usr/bin/python3", "-ISB", join(ROOT, "tests/e2e/scripted_app.py")];
export const sh = (script, keys) => ({ command: ["sh", "-c", script], ...keys });

/** Returns the first true value that `probe` gives. `what` may be a function, for the error. */
export async function eventually(probe, what = String(probe)) {
  for (const end = Date.now() + PATIENCE_MS; Date.now() < end; await setTimeout(30)) {
    const value = await probe();
    if (value) return value;
  }
  throw new Error(`still waiting for ${typeof what === "function" ? await what() : what}`);
}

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
    folder,
    instance: listening.instance,
    signal: (name) => child.kill(name),
    /** Starts a remote worker of `app`. */
    work(app, ...flags) {
      const worker = spawn(
        BINARY,
        ["work", "--connect", listening.address, "--app", app, ...flags],
        { cwd: folder, stdio: "ignore" },
      );
      test.after(() => worker.kill("SIGKILL"));
    },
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

/** The URL of an empty database, on a PostgreSQL server that is stopped after `test`. */
export async function database(test) {
  const script = `import postgres, sys
with postgres.running(fsync="off") as cluster:
    print(cluster.database().url, flush=True)
    sys.stdin.read()`;
  const child = spawn("/usr/bin/python3", ["-Bc", script], {
    cwd: join(ROOT, "tests/e2e"),
    stdio: ["pipe", "pipe", "inherit"],
  });
  const exited = once(child, "exit");
  test.after(() => (child.stdin.end(), exited));
  for await (const url of createInterface(child.stdout)) return url;
  throw new Error("PostgreSQL did not start");
}
