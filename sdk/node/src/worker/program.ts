// Loads the app or function that a command line names, and serves it.

import { pathToFileURL } from "node:url";
import { appOf } from "../app/served_app";
import { serveFrom } from "./serve";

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
  if (typeof found !== "function")
    throw new Error(`${file} exports no function ${key}; write FILE:NAME`);
  return found as () => unknown;
}

/** Both names are FILE:NAME. It resolves when the requests end. */
export async function serveProgram(name: string, setupName?: string): Promise<void> {
  const { file } = parseName(name);
  const found = await load(name);
  const setup = setupName ? asFunction(setupName, await load(setupName)) : undefined;
  const app = appOf(found);
  // A remote worker's supervisor leaves the variable unset if the choice is the app's.
  const concurrency = (process.env.THREADMILL_CONCURRENCY ??= String(app?.concurrency ?? 1));
  if (!app) return serveFrom(file, asFunction(name, found), { setup });
  if (setup) throw new Error("an app has app.setup for --setup");
  const options = process.env.THREADMILL_DECLARE_ONLY ? {} : { setup: app.setup };
  return serveFrom(file, app.handler(Number(concurrency)), options, app.declaration());
}
