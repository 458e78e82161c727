// Trying a handler, and the same call as curl.

import { explain, hasToken, listHandlers, request } from "../api";
import { announce } from "../dialog";
import { h, update } from "../dom";
import { maySubmit } from "../live";
import type { Handler } from "../messages";
import type { Page } from "../page";
import {
  actions,
  address,
  button,
  card,
  field,
  formOf,
  note,
  problem,
  select,
  valuesOf,
} from "../widgets";

const quoted = (text: string): string => `'${text.replaceAll("'", "'\\''")}'`;

function pathOf(handler: Handler, values: Record<string, string>): string {
  const query = new URLSearchParams(
    handler.params.map(({ name }) => [name, values[`param.${name}`] ?? ""]),
  ).toString();
  return `v1/handlers/${handler.name}${query ? "?" : ""}${query}`;
}

function curlOf(path: string, payload: string | File): string {
  const body =
    typeof payload === "string"
      ? `--data-raw ${quoted(payload)}`
      : `--data-binary ${quoted(`@./${payload.name}`)}`;
  const token = hasToken() ? '-H "Authorization: Bearer $TOKEN" ' : "";
  return `curl -g --fail-with-body ${token}${body} ${quoted(new URL(path, document.baseURI).href)}`;
}

export const tryPage: Page = async (root, { query, signal }) => {
  const handlers = await listHandlers(signal);
  const handler = handlers.find(({ name }) => name === query.handler) ?? handlers[0];
  if (!handler || !maySubmit()) {
    update(root, h("h1", {}, "Try a handler"), note("This token may only read."));
    return;
  }
  const choice = select(
    "handler",
    handlers.map(({ name, kind }) => [name, `${name} (${kind})`]),
    handler.name,
  );
  choice.onchange = () => {
    location.hash = address("try", { handler: choice.value });
  };
  const text = h("textarea", { rows: 5, spellcheck: "false" });
  const file = h("input", { type: "file" });
  const curl = h("pre", { tabindex: 0, role: "group", "aria-label": "The command" });
  const status = h("div");
  const run = h("button", { class: "primary" }, "Run");
  const path = (): string => pathOf(handler, valuesOf(form));
  const payload = (): string | File => file.files?.[0] ?? text.value;
  const showCurl = (): void => {
    curl.textContent = curlOf(path(), payload());
  };

  async function submit(): Promise<void> {
    run.disabled = true;
    update(status, note("Sending…"));
    try {
      const response = await request(path(), {
        method: "POST",
        headers: { Prefer: "respond-async" },
        body: payload(),
        signal,
      });
      location.hash = address(`tasks/${response.headers.get("Threadmill-Task-Id") ?? ""}`);
    } catch (error) {
      update(status, problem(explain(error)));
      run.disabled = false;
    }
  }

  async function copy(): Promise<void> {
    getSelection()?.selectAllChildren(curl);
    if (isSecureContext) await navigator.clipboard.writeText(curl.textContent ?? "");
    announce(
      isSecureContext
        ? "The command is copied."
        : "The command is selected; copy it with the keyboard.",
    );
  }

  const form = formOf(
    { class: "card stack", oninput: showCurl },
    submit,
    field("Handler", choice),
    handler.params.map(({ name, pattern, defaultValue, required }) =>
      field(
        name,
        h("input", { name: `param.${name}`, value: defaultValue, required }),
        pattern === "(?s).*" ? "" : `It must match ${pattern}`,
      ),
    ),
    field("Payload, as text", text),
    field("Or as a file", file),
    status,
    actions(run),
  );
  root.replaceChildren(
    h("h1", {}, "Try a handler"),
    form,
    card("The same call with curl", curl, actions(button("Copy", copy))),
  );
  showCurl();
};
