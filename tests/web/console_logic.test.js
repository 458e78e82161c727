// The console's pure functions, in cases that are slow or hard to bring about in a browser.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { test } from "node:test";
import { ROOT } from "./harness.js";

function load(name) {
  const source = join(ROOT, "service/console/src/logic", name);
  const code = execFileSync("esbuild", [source, "--bundle", "--format=esm"]);
  return import(`data:text/javascript;base64,${code.toString("base64")}`);
}

const { contentOf, extensionOf } = await load("content.ts");
const { rate } = await load("format.ts");
const { concernsOf, handlerFigures } = await load("health.ts");
const { quantile, withReading } = await load("history.ts");
const { terminalText } = await load("terminal_text.ts");
const { UNSEEN, withEvent } = await load("watched_task.ts");

function replica(instance, second, succeeded, more = {}) {
  const runTimes = [{ bound: "0.250s", count: String(succeeded) }];
  const handler = { name: "h", succeededTaskCount: String(succeeded), failedTaskCount: "0" };
  const handlers = [{ ...handler, runTimes, queueTimes: [] }];
  const reportTime = new Date(second * 1000).toISOString();
  return { instance, host: "host", reportTime, pools: [], handlers, ...more };
}

function figuresAfter(...readings) {
  const history = readings.reduce((all, reading, i) => withReading(all, reading, 10 * i), []);
  return handlerFigures(history.at(-1).replicas, history)[0];
}

test("a slow rate does not read as 0", () => {
  assert.deepEqual([0, 12, 0.04, 1 / 600, 1 / 43200].map(rate), [
    "0",
    "12/s",
    "2.4/min",
    "6/h",
    "2/day",
  ]);
});

test("a rate adds the replicas up, and survives a restart and an older report", () => {
  const both = figuresAfter(
    [replica("a", 0, 5), replica("b", 0, 0)],
    [replica("a", 10, 25), replica("b", 10, 10)],
  );
  assert.deepEqual([both.rate, both.succeeded, quantile(both.runTimes, 0.95)], [3, 35, "≤ 250 ms"]);
  assert.equal(
    figuresAfter([replica("a", 0, 0)], [replica("a", 10, 10)], [replica("a", 8, 8)]).succeeded,
    10,
  );
  const restarted = [
    ["a", 0, 100],
    ["a", 10, 110],
    ["b", 20, 0],
    ["b", 30, 10],
  ];
  assert.ok(figuresAfter(...restarted.map((each) => [replica(...each)])).rate <= 1);
});

test("a silent replica and a journal in trouble need attention", () => {
  const texts = (more) =>
    concernsOf([replica("a", 0, 0, more)])
      .map(({ text }) => text)
      .join(" ");
  assert.equal(texts({ reportAge: "3s", journal: { up: true, orphanedTaskCount: "0" } }), "");
  assert.match(texts({ reportAge: "20s" }), /not reported for 20 s/);
  assert.match(
    texts({ journal: { up: false, orphanedTaskCount: "2" } }),
    /cannot be written.* 2 tasks/,
  );
});

test("no escape or control character of a log is shown", () => {
  const shown = (log) =>
    terminalText(log)
      .map(({ text, style }) => (style ? `<${style}>${text}` : text))
      .join("|");
  assert.equal(shown("a\r\nb\rc\r"), "a\nc");
  assert.equal(shown("\x1b]0;title\x07\x1b[2K\x1b(Ba\tb\x08\x1b[3"), "a\tb");
  assert.equal(shown("\x1b[92ma\x1b[38;5;31mb\x1b[1;38;2;0;0;0mc\x1b[md"), "<good>a|b|<bold>c|d");
});

test("a log with a gap starts again, and so does a new attempt's output", () => {
  const bytes = (text) => new TextEncoder().encode(text);
  const { log, logEnd, output } = [
    { kind: "log", bytes: bytes("ab"), end: 2 },
    { kind: "log", bytes: bytes("yz"), end: 26 },
    { kind: "log", bytes: bytes("!"), end: 27 },
    { kind: "output", bytes: bytes("first"), offset: 0 },
    { kind: "output", bytes: bytes("2"), offset: 0 },
  ].reduce(withEvent, UNSEEN);
  assert.deepEqual([log, logEnd, output], [bytes("yz!"), 27, bytes("2")]);
});

test("content is told by its bytes, and an extension by its type", () => {
  const text = (given) => contentOf(Buffer.from(given), true).text;
  assert.equal(text('{"a,:{":[ ],"b":[1e999]}'), '{\n  "a,:{": [ ],\n  "b": [\n    1e999\n  ]\n}');
  assert.equal(text("{not json}"), "{not json}");
  assert.equal(text('"abcdefghijklmnop_"'), '"abcdefghijklmnop_"');
  assert.equal(contentOf(Buffer.from([0x61, 0xc3]), true).kind, "binary");
  const types = [
    "Image/JPEG",
    "text/csv; charset=utf-8",
    "application/ld+json",
    "application/octet-stream",
  ];
  assert.deepEqual(types.map(extensionOf), ["jpg", "csv", "json", undefined]);
});
