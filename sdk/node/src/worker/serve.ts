// A worker's life: set-up, the ready line, and requests until end of file.

import { writeFileSync } from "node:fs";
import { setImmediate } from "node:timers/promises";
import { redirect } from "./printing";
import { openChannel, openRequests } from "./requests";
import { type Handle, Runner } from "./runner";
import { LoadedCode } from "./version";

export interface ServeOptions {
  /** It is called first, and each task has its result as `context`. */
  setup?: () => unknown;
}

/** `handle` takes a task, or with `batch` an array of them. It resolves when the server is done. */
export function serve(handle: (work: never) => unknown, options: ServeOptions = {}): Promise<void> {
  return serveFrom(process.argv[1] ?? "", handle, options);
}

/** `entry` is the user's main file. `declaration` is what an app adds to the first line. */
export async function serveFrom(
  entry: string,
  handle: (work: never) => unknown,
  { setup }: ServeOptions,
  declaration: object = {},
): Promise<void> {
  const { THREADMILL_REQUESTS: requests, THREADMILL_REPLIES: replies } = process.env;
  if (!requests || !replies)
    throw new Error("the server starts a worker: threadmill serve --worker -- PROGRAM");
  [process.stdout, process.stderr].forEach(redirect);
  const code = new LoadedCode(entry);
  code.noteRequiredFiles();
  const context = await setup?.();

  const descriptor = openChannel(replies, "w");
  const reply = (line: object): void => writeFileSync(descriptor, `${JSON.stringify(line)}\n`);
  const runner = new Runner(handle as Handle, context, reply);
  process.on("exit", () => runner.flushPrints());
  const lines = openRequests(requests);
  reply({ ready: true, cancel: true, version: code.version(), ...declaration });
  for await (const line of lines) {
    runner.take(line);
    // A plain function may reuse the buffer that it returns, so send that before the next call.
    await setImmediate();
  }
}
