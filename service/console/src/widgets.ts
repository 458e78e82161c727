// Small pieces that several pages have.

import { type Attributes, type Child, h } from "./dom";
import { word } from "./format";

const TONES: Record<string, string> = {
  succeeded: "good",
  running: "busy",
  ready: "good",
  failed: "bad",
  "timed out": "bad",
  expired: "bad",
  discarded: "bad",
  paused: "warn",
  scheduled: "warn",
  shutdown: "warn",
  stop: "bad",
  terminated: "bad",
};

export const badge = (text: string): HTMLElement =>
  h("span", { class: `badge ${TONES[text] ?? ""}` }, text);
export const stateBadge = (state: string): HTMLElement => badge(word(state, "TASK_STATE_"));
export const note = (...text: Child[]): HTMLElement => h("p", { class: "note" }, text);
export const problem = (text: string): HTMLElement =>
  h("p", { class: "problem", role: "alert" }, text);
export const loading = (): HTMLElement => h("p", { class: "note", role: "status" }, "Loading…");

export const button = (label: string, onclick: () => unknown): HTMLElement =>
  h("button", { type: "button", onclick: () => void onclick() }, label);

export const link = (path: string, text: Child, query: Record<string, string> = {}): HTMLElement =>
  h("a", { href: address(path, query) }, text);

export function address(path: string, query: Record<string, string> = {}): string {
  const given = new URLSearchParams(Object.entries(query).filter(([, value]) => value)).toString();
  return `#/${path}${given ? "?" : ""}${given}`;
}

export const card = (title: string, ...content: Child[]): HTMLElement =>
  h("section", { class: "card" }, h("h2", {}, title), content);

export const actions = (...content: Child[]): HTMLElement =>
  h("div", { class: "actions" }, content);

/** The page handles its submission, and the browser does not. */
export function formOf(
  attributes: Attributes,
  submit: () => unknown,
  ...content: Child[]
): HTMLFormElement {
  const onsubmit = (event: Event): void => {
    event.preventDefault();
    void submit();
  };
  return h("form", { ...attributes, onsubmit }, content);
}

export const field = (label: string, control: HTMLElement, hint = ""): HTMLElement =>
  h("label", {}, h("span", {}, label), control, hint && h("small", {}, hint));

export const select = (name: string, options: [string, string][], chosen = ""): HTMLSelectElement =>
  h(
    "select",
    { name },
    options.map(([value, text]) => h("option", { value, selected: value === chosen }, text)),
  );

/** It leaves out the facts that have no value. */
export const facts = (entries: [string, Child][], kind = "facts"): HTMLElement =>
  h(
    "dl",
    { class: kind },
    entries
      .filter(([, value]) => value)
      .map(([name, value]) => h("div", {}, h("dt", {}, name), h("dd", {}, value))),
  );

export const table = (label: string, headings: string[], rows: Child[][]): HTMLElement =>
  h(
    "div",
    { class: "scroll", role: "group", tabindex: 0, "aria-label": label },
    h(
      "table",
      {},
      h(
        "thead",
        {},
        h(
          "tr",
          {},
          headings.map((text) => h("th", { scope: "col" }, text)),
        ),
      ),
      h(
        "tbody",
        {},
        rows.map((row) =>
          h(
            "tr",
            {},
            row.map((cell) => h("td", {}, cell)),
          ),
        ),
      ),
    ),
  );

export const valuesOf = (form: HTMLFormElement): Record<string, string> =>
  Object.fromEntries(
    [...new FormData(form)].filter(
      (entry): entry is [string, string] => typeof entry[1] === "string",
    ),
  );
