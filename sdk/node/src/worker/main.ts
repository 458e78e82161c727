#!/usr/bin/env node
// The command line of a worker.

import { parseArgs } from "node:util";
import { serveProgram } from "./program";

const USAGE = `usage: threadmill-worker FILE:NAME [--setup FILE:FUNCTION] [--connect ADDRESS --app NAME ...]

Serves an app or a function. Without --connect, the server starts this command.

  --setup FILE:FUNCTION   Call this first; its result is each task's context
  --connect ADDRESS,...   Be a remote worker of the server at one of these addresses
  --app NAME              The app that has "remote: true" in the server's configuration
  --handler NAME          The name under which a plain function is called
  --processes N           How many workers to run (default: 1)
  --concurrency N         How many tasks each runs at once (default: the app's, or 1)
  --token-file FILE       Send the first token in this file ($THREADMILL_WORKER_TOKEN_FILE)
  --tls                   Use TLS; each flag below implies it ($THREADMILL_TLS)
  --tls-ca-file FILE      Trust these authorities, not Node's ($THREADMILL_TLS_CA_FILE)
  --tls-cert-file FILE    This worker's certificate chain ($THREADMILL_TLS_CERT_FILE)
  --tls-key-file FILE     Its private key ($THREADMILL_TLS_KEY_FILE)
  --tls-server-name NAME  Expect this name in the server's certificate ($THREADMILL_TLS_SERVER_NAME)`;

const TEXT = { type: "string" } as const;
const OPTIONS = {
  help: { type: "boolean", short: "h" },
  setup: TEXT,
  connect: TEXT,
  app: TEXT,
  handler: TEXT,
  processes: TEXT,
  concurrency: TEXT,
  "token-file": TEXT,
  tls: { type: "boolean" },
  "tls-ca-file": TEXT,
  "tls-cert-file": TEXT,
  "tls-key-file": TEXT,
  "tls-server-name": TEXT,
} as const;

/** Gives what the arguments ask for, as a function that resolves with the exit code. */
async function parseCommand(): Promise<() => Promise<number | void>> {
  const { values, positionals } = parseArgs({ options: OPTIONS, allowPositionals: true });
  const { help, setup, ...flags } = values;
  if (help) return () => Promise.resolve(console.log(USAGE));
  const [name, extra] = positionals;
  if (!name || extra) throw new Error("name one app or function, as FILE:NAME");
  if (flags.connect === undefined) {
    const [stray] = Object.keys(flags);
    if (stray) throw new Error(`--${stray} needs --connect`);
    return () => serveProgram(name, setup);
  }
  // Only a remote worker loads gRPC.
  const { parseOptions } = await import("../remote/options.js");
  const { supervise } = await import("../remote/supervisor.js");
  const options = parseOptions(setup ? [name, setup] : [name], flags);
  return () => supervise(options);
}

async function main(): Promise<void> {
  const command = await parseCommand().catch((error: Error) => {
    console.error(`threadmill-worker: ${error.message}\nSee threadmill-worker --help.`);
    process.exit(2);
  });
  // What the set-up opened must not keep the process running.
  process.exit((await command()) ?? process.exitCode);
}

void main();
