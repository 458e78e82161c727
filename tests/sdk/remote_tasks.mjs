// What the remote workers serve: the plain function `act`, and an app. remote_tasks.py has the same.

import { appendFileSync, closeSync, existsSync, openSync, writeSync } from "node:fs";
import { basename } from "node:path";
import { setTimeout } from "node:timers/promises";
import { App, Client, currentTask, InvalidInput, PermanentError } from "threadmill";

export const load = () => "loaded";

/** The payload is the name of one of the actions below, a space, and its argument. */
export function act(task) {
  const [, name, argument] = /^(\w+) ?(.*)$/s.exec(task.payload);
  return ACTIONS[name](task, argument);
}

const note = (gate, event) => appendFileSync(`${gate}.${event}`, `${process.pid}\n`);

/** Ends once the file `gate` exists, or the task is cancelled. */
async function wait(task, gate) {
  task.log("waiting");
  task.progress(0.5, "half");
  note(gate, "started");
  while (!existsSync(gate) && !task.cancelled) await setTimeout(5);
  task.log("released");
  note(gate, task.cancelled ? "cancelled" : "ended");
  return "done";
}

/** Blocks the event loop, and so ignores a cancel, until something opens `fifo` to write. */
function block(task, fifo) {
  note(fifo, "started");
  closeSync(openSync(fifo, "r"));
  return "done";
}

/** Writes to the descriptor itself, as a native library does. */
const write = (task, text) => void writeSync(2, `${text}\n`);

export const ACTIONS = {
  wait,
  block,
  write,

  echo: (task, text) => text,

  describe: ({ context, params, key, attempt, traceparent: trace }) => {
    const variables = Object.entries(process.env).filter(([name]) => name.includes("THREADMILL"));
    const env = Object.fromEntries(variables);
    return { pid: process.pid, context, params, key, attempt, trace, env };
  },

  fail(task, how) {
    throw how === "permanently" ? new PermanentError("no good") : new RangeError("no good");
  },

  async *stream(task, gate) {
    yield "first ";
    yield await wait(task, gate);
  },

  /** Each mebibyte repeats its own number. */
  large: (task, mebibytes) =>
    Buffer.concat(Array.from({ length: Number(mebibytes) }, (_, i) => Buffer.alloc(1 << 20, i))),

  die(task, code) {
    write(task, "last words");
    process.exit(Number(code));
  },

  garble(task, fifo) {
    writeSync(Number(basename(process.env.THREADMILL_REPLIES)), "nonsense\n");
    return block(task, fifo);
  },

  /** Has the server's `echo` answer, through a client that the environment sets up. */
  async call(task, text) {
    const client = new Client();
    return client.run("echo", text).finally(() => client.close());
  },
};

export const app = new App();
export const wide_app = new App({ concurrency: 3 });

app.task("add", ({ a, b }) => {
  if (a === undefined) throw new InvalidInput("a is missing");
  return a + b;
});

app.task("lengths", { batch: 3, batchWait: 3_600_000 }, (texts) =>
  texts.map((text) => (text ? [text.length, texts.length] : new RangeError("empty"))),
);

wide_app.task("hold", ({ gate }) => wait(currentTask(), gate));
