// The frame around the pages, and which page the address names.

import "./style/base.css";
import "./style/widgets.css";
import "./style/pool.css";

import { explain, hasToken, setToken } from "./api";
import { h, update } from "./dom";
import { word } from "./format";
import { follow, isAdmin, live, maySubmit, poll, refresh } from "./live";
import type { Page } from "./page";
import { poolPage, poolsPage } from "./pages/pools";
import { schedulesPage } from "./pages/schedules";
import { signInPage } from "./pages/sign_in";
import { taskPage } from "./pages/task";
import { tasksPage } from "./pages/tasks";
import { tryPage } from "./pages/try";
import { button, link, loading, problem } from "./widgets";

// By the first part of the address: its title, its page, and the page for one item of it.
const SECTIONS: Record<string, [string, Page, Page?] | undefined> = {
  pools: ["Pools", poolsPage, poolPage],
  tasks: ["Tasks", tasksPage, taskPage],
  schedules: ["Schedules", schedulesPage],
  try: ["Try", tryPage],
  "sign-in": ["Sign in", signInPage],
};

const header = document.querySelector("header") as HTMLElement;
const main = document.querySelector("main") as HTMLElement;
let visit = new AbortController();
let shownRole = "";
let hasFailed = false;

const here = (): URL => new URL(location.hash.slice(1) || "/pools", "https://console.invalid");
const role = (): string => (live.connection === "needs token" ? "none" : (live.stats?.role ?? ""));

function drawHeader(): void {
  const current = here().pathname.split("/")[1];
  const names = live.stats ? ["pools", "tasks", "schedules", ...(maySubmit() ? ["try"] : [])] : [];
  const signOut = (): Promise<void> => {
    setToken(null);
    return refresh();
  };
  update(
    header,
    h(
      "div",
      { class: "bar" },
      h("strong", {}, "Threadmill"),
      h(
        "nav",
        { "aria-label": "Pages" },
        names.map((name) =>
          h(
            "a",
            { href: `#/${name}`, "aria-current": name === current && "page" },
            SECTIONS[name]?.[0],
          ),
        ),
      ),
      live.stats && h("small", {}, `${live.stats.version}, as ${word(live.stats.role, "ROLE_")}`),
      live.stats &&
        (hasToken() ? button("Sign out", signOut) : !isAdmin() && link("sign-in", "Sign in")),
    ),
    h(
      "div",
      { role: "alert" },
      live.connection === "lost" &&
        h(
          "p",
          { class: "lost" },
          "The connection is lost, so what you see may be old. Trying again…",
        ),
    ),
  );
}

async function show(): Promise<void> {
  visit.abort();
  const { signal } = (visit = new AbortController());
  shownRole = role();
  hasFailed = false;
  const [, section = "", name = ""] = here().pathname.split("/");
  const [title, list, item] = SECTIONS[shownRole === "none" ? "sign-in" : section] ?? [
    "Pools",
    poolsPage,
  ];
  const root = h("div", {}, h("h1", {}, title), loading());
  document.title = `${name || title} · Threadmill`;
  main.replaceChildren(root);
  drawHeader();
  if (!shownRole) return;
  try {
    await (name && item ? item : list)(root, {
      name: decodeURIComponent(name),
      query: Object.fromEntries(here().searchParams),
      signal,
    });
  } catch (error) {
    if (signal.aborted) return;
    hasFailed = error instanceof TypeError;
    update(root, h("h1", {}, title), problem(explain(error)));
  }
}

header.after(h("div", { id: "announcements", role: "status" }));
addEventListener("hashchange", () => {
  void show();
  main.focus({ preventScroll: true });
  scrollTo(0, 0);
});
void show();
follow(() => {
  drawHeader();
  if (role() !== shownRole || (hasFailed && live.connection === "up")) void show();
}, new AbortController().signal);
void poll();
