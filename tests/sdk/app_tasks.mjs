// The same app as the first part of app_tasks.py.

import { appendFileSync } from "node:fs";
import { setTimeout } from "node:timers/promises";
import { App, currentBatch, currentTask, InvalidInput, Retry } from "threadmill";
import { z } from "zod";

export const app = new App();
let isReleased = false;

app.setup(() => {
  appendFileSync(process.env.SET_UP_LOG ?? "/dev/null", ".");
  return "loaded";
});

const terms = z.strictObject({ a: z.int(), b: z.int().default(1) });
export const add = app.task(
  "add",
  { input: terms, output: z.int(), description: "Adds." },
  ({ a, b }) => a + b,
);

export const addTwice = app.task("add_twice", async ({ a }) => {
  for (let i = 0; i < 2; i++) a = await (await add.start({ a })).result({ deadline: 40_000 });
  return a;
});

export const waitForAdd = app.task("wait_for_add", async ({ how }) => {
  if (how === "result") return (await add.start({ a: 1 })).result();
  return how === "run" ? add.run({ a: 1 }) : Array.fromAsync(add.map([{ a: 1 }]));
});

export const describe = app.task("describe", { maxAttempts: 3, initialBackoff: 3_600_000 }, () => {
  const task = currentTask();
  console.log("attempt", task.attempt);
  task.progress(0.5);
  if (task.attempt === 1) throw new Retry({ after: 1 });
  return [task.id, task.attempt, task.maxAttempts, task.key, task.cancelled, task.context];
});

class KeyError extends Error {
  name = "KeyError";
}

export const fail = app.task("fail", { maxAttempts: 2, initialBackoff: 1 }, ({ how }) => {
  if (how === "nan") return NaN;
  throw how === "invalid" ? new InvalidInput("no such way") : new KeyError(`'${how}'`);
});

export const lengths = app.task("lengths", { batch: 4, input: z.string() }, (texts) => {
  console.log("batch of", currentBatch().length);
  return texts.map((text) => (text ? [text.length, texts.length] : new RangeError("empty")));
});

app.task("pairs", { batch: 2, batchWait: 3_600_000 }, async (texts) => {
  console.log("pair");
  return texts.map(() => texts.toSorted().join(""));
});

app.task("hold", { batch: 2, batchWait: 3_600_000 }, async (items) => {
  console.log("holding");
  while (!currentBatch().every((task) => task.cancelled)) await setTimeout(5);
  return items;
});

export const count = app.task("count", function* ({ to }) {
  for (let number = 0; number < to; number++) yield number;
});

const form = z.object({
  file: z.base64(),
  name: z.string(),
  sizes: z.array(z.int()),
  urgent: z.boolean().default(false),
});
export const upload = app.task("upload", { input: form }, ({ file, name, sizes, urgent }) => [
  Buffer.from(file, "base64"),
  name,
  sizes,
  urgent,
]);

app.task("nightly", { cron: "30 2 * * *", timeZone: "Europe/Berlin" }, () => {});

export const wait = app.task("wait", async () => {
  console.log("waiting");
  while (!isReleased && !currentTask().cancelled) await setTimeout(5);
});

app.task("release", () => {
  isReleased = true;
  return process.pid;
});
