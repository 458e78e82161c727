// For TypeScript. Each `@ts-expect-error` fails the check unless the next line is an error.

import { App, type Handle } from "threadmill";
import { z } from "zod";

const app = new App();
const input = z.object({ to: z.string(), copies: z.int().default(1) });
const send = app.task("send", { input }, async ({ to, copies }) => ({
  to,
  left: copies - 1,
  at: new Date(),
}));
const half = app.task("half", (given: { n: number }) => given.n / 2);
const lengths = app.task("lengths", { batch: 8, input: z.string() }, (texts) =>
  texts.map((text) => (text ? text.length : new Error("empty"))),
);
const count = app.task("count", function* () {
  yield 1;
});

(await send.run({ to: "a" })) satisfies { to: string; left: number; at: string };
(await half.options({ delay: 1 }).start({ n: 1 })) satisfies Handle<number>;
half({ n: 1 }) satisfies number;
(await lengths.run("a")) satisfies number;
(await count.run()) satisfies number[];
for await (const each of half.map([{ n: 1 }])) each satisfies number;

// @ts-expect-error A number is no address.
await send.run({ to: 1 });
// @ts-expect-error It lacks the address.
await send.start({});
// @ts-expect-error JSON has made text of the date.
(await send.run({ to: "a" })).at satisfies Date;
// @ts-expect-error The result is a number.
(await (await half.start({ n: 1 })).result()) satisfies string;
// @ts-expect-error Each input is an object.
half.map([1]);
// @ts-expect-error A task has one item.
await lengths.run(["a"]);
