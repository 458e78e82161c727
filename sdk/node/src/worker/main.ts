#!/usr/bin/env node
// The command line of a worker.

import { pathToFileURL } from "node:url";
import { parseArgs } from "node:util";
import { serveFrom } from "./serve";

const USAGE = "usage: threadmill-worker FILE:FUNCTION [--setup FILE:FUNCTION]";

function parseName(name: string): { file: string; key: string } {
  const [, file = name, key = "default"] = /^(.*):(\w+)$/.exec(name) ?? [];
  return { file, key };
}

async function load(name: string): Promise<() => unknown> {
  const { file, key } = parseName(name);
  const exported = (await import(pathToFileURL(file).href)) as Record<string, unknown>;
  const found = exported[key] ?? (exported.default as Record<string, unknown> | undefined)?.[key];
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
  await serveFrom(parseName(name).file, await load(name), {
    setup: values.setup ? await load(values.setup) : undefined,
  });
  process.exit(); // What the set-up opened must not keep it running.
}

void main();
