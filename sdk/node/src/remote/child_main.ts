// The program of a supervisor's child. Its arguments are those of `serveProgram`.

import { Socket } from "node:net";
import { isMainThread, Worker } from "node:worker_threads";
import { serveProgram } from "../worker/program";

/** The supervisor never writes to this descriptor, so it ends only when the supervisor does. */
const SUPERVISOR_ALIVE = 5;

const killProcessGroup = (): void => void process.kill(-process.pid, "SIGKILL");

async function main(): Promise<void> {
  // Node has no parent-death signal. A thread notices the death even while a task is computing.
  new Worker(__filename, { execArgv: [], env: {} }).unref();
  await serveProgram(process.argv[2]!, process.argv[3]);
  // The supervisor may be gone, so end what the tasks started, after the user's own exit listeners.
  process.on("exit", killProcessGroup);
  process.exit();
}

if (isMainThread) void main();
else new Socket({ fd: SUPERVISOR_ALIVE, writable: false }).on("close", killProcessGroup).resume();
