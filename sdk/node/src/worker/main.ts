#!/usr/bin/env node
// The command line of a worker.

import { pathToFileURL } from "node:url";
import { parseArgs } from "node:util";
import { appOf } from "../app/served_app";
import { serveFrom } from "./serve";

const USAGE = "usage: threadmill-worker FILE:NAME [--setup FILE:FUNCTION]";

function parseName(name: string): { file: string; key: string } {
  const [, file = name, key = "default"] = /^(.*):(\w+)$/.exec(name) ?? [];
  return { file, key };
}

async function load(name: string): Promise<unknown> {
  const { file, key } = parseName(name);
  const exported = (await import(pathToFileURL(file).href)) as Record<string, unknown>;
  return exported[key] ?? (exported.default as Record<string, unknown> | undefined)?.[key];
}

function asFunction(name: string, found: unknown): () => unknown {
  const { file, key } = parseName(name);
  if (typeof found !== "function") throw new Error(`${file} exports no function ${key}; ${USAGE}`);
  return found as () => unknown;
}

async function main(): Promise<void> {
  const { values, positionals } = parseArgs({
    options: { setup: { type: "string" } },
    allowPositionals: true,
  });
  if (positionals.length !== 1) throw new Error(USAGE);
  const name = positionals[0]!;
  const { file } = parseName(name);
  const found = await load(name);
  const setup = values.setup ? asFunction(values.setup, await load(values.setup)) : undefined;
  const app = appOf(found);
  if (!app) {
    await serveFrom(file, asFunction(name, found), { setup });
  } else if (setup) {
    throw new Error("an app has app.setup for --setup");
  } else {
    const options = process.env.THREADMILL_DECLARE_ONLY ? {} : { setup: app.setup };
    await serveFrom(
      file,
      app.handler(Number(process.env.THREADMILL_CONCURRENCY)),
      options,
      app.declaration(),
    );
  }
  process.exit(); // What the set-up opened must not keep it running.
}

void main();
