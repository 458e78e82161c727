// What may stand between the console and its servers.

import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { createServer, request } from "node:http";
import { join } from "node:path";
import { eventually, ROOT, temporaryFolder } from "./harness.js";

/** A proxy that notes the method of each call, and can make the replies to one method slow. */
export async function slowProxy(test, server) {
  const calls = [];
  const gates = new Map();
  const proxy = createServer((incoming, outgoing) => {
    const name = incoming.url.split("/").at(-1);
    calls.push(name);
    const { method, headers } = incoming;
    const upstream = request(server.url + incoming.url, { method, headers }, async (reply) => {
      await gates.get(name);
      reply.pipe(outgoing.writeHead(reply.statusCode, reply.headers));
    });
    incoming.pipe(upstream).on("error", () => outgoing.destroy());
  }).listen(0, "127.0.0.1");
  await once(proxy, "listening");
  test.after(() => proxy.close().closeAllConnections());
  return {
    url: `http://127.0.0.1:${proxy.address().port}`,
    count: (name) => calls.filter((each) => each === name).length,
    /** The server gets the calls at once. Returns a function that lets its replies through. */
    hold(name) {
      const { promise, resolve } = Promise.withResolvers();
      gates.set(name, promise);
      return resolve;
    },
  };
}

/** Below the ephemeral range, so that no client takes it before nginx does. */
async function freePort() {
  for (;;) {
    const port = 20_000 + Math.floor(Math.random() * 12_000);
    const probe = createServer().listen(port, "127.0.0.1");
    if (await once(probe, "listening").catch(() => false)) {
      await once(probe.close(), "close");
      return port;
    }
  }
}

/** Runs nginx with the manual's `location`. The servers take turns. */
export async function startNginx(test, folder, listen, servers) {
  const location = readFileSync(join(ROOT, "docs/http.md"), "utf8").match(/```nginx\n(.*?)```/s)[1];
  const paths = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(
    (name) => `${name}_temp_path ${folder};`,
  );
  writeFileSync(
    join(folder, "nginx.conf"),
    `daemon off; master_process off; pid pid; error_log stderr crit; events {}
    http { access_log off; ${paths.join(" ")}
      upstream replicas { ${servers.map(({ address }) => `server ${address};`).join(" ")} }
      server { listen ${listen}; ${location.replace("127.0.0.1:8080", "replicas")} } }`,
  );
  const nginx = spawn("/usr/sbin/nginx", ["-p", folder, "-c", "nginx.conf", "-e", "stderr"], {
    stdio: "inherit",
  });
  test.after(() => nginx.kill("SIGKILL"));
  await eventually(() => existsSync(join(folder, "pid")));
}

/** The same over TLS, under the prefix /threadmill. */
export async function secureNginx(test, servers) {
  const folder = temporaryFolder(test);
  const flags =
    "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -subj /CN=test -out crt -keyout key";
  execFileSync("openssl", flags.split(" "), { cwd: folder, stdio: "pipe" });
  const address = `127.0.0.1:${await freePort()}`;
  await startNginx(
    test,
    folder,
    `${address} ssl; ssl_certificate crt; ssl_certificate_key key`,
    servers,
  );
  return { url: `https://${address}/threadmill` };
}
