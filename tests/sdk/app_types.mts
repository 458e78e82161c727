// For TypeScript. Each `@ts-expect-error` fails the check unless the next line is an error.

import {
  App,
  call,
  ChildFailed,
  type ChildFailure,
  type Fork,
  fork,
  type Handle,
} from "threadmill";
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

const total = app.task(
  "total",
  { results: z.array(z.number()), input: z.object({ plus: z.int().default(0) }) },
  (results, { plus }) => results.length + plus,
);
const join = app.task("join", (texts: string[], { by }: { by: string }) => texts.join(by));
const failures = app.task("failures", (results: (number | ChildFailed)[]) => results.length);
const halves = [half.call({ n: 1 }), half.options({ key: "a" }).call({ n: 2 })];
const tree = app.task("tree", async (depth: number): Promise<number | Fork<number>> =>
  depth ? fork(halves, { then: total.options({ delay: 1 }).call({}) }) : 1,
);
const all = app.task("all", () => fork(halves, { onFailure: "continue" }));
const items = app.task("items", { batch: 2 }, (each: number[]) => each.map(() => fork(halves)));

(await tree.run(1)) satisfies number;
(await all.run()) satisfies (number | ChildFailure)[];
(await items.run(1)) satisfies number[];
fork([tree.call(1), count.call(), call("upper", "a")]) satisfies Fork<[number, number[], Buffer]>;
fork(halves, { then: failures.call(), onFailure: "continue" }) satisfies Fork<number>;
fork(new Set([call<string>("other")]), { then: join.call({ by: "" }) }) satisfies Fork<string>;
fork(halves, { then: call("cat") }) satisfies Fork<Buffer>;

// @ts-expect-error The result is a number.
(await tree.run(1)) satisfies string;
// @ts-expect-error A child may have failed.
(await all.run()) satisfies number[];
// @ts-expect-error It takes a number.
half.call({ n: "1" });
// @ts-expect-error It lacks the input.
half.call();
// @ts-expect-error A plain call is no child.
fork([half({ n: 1 })]);
// @ts-expect-error Only `then` gets results.
fork([total.call({})]);
// @ts-expect-error It takes texts.
fork(halves, { then: join.call({ by: "" }) });
// @ts-expect-error It takes no failures.
fork(halves, { then: total.call({}), onFailure: "continue" });
