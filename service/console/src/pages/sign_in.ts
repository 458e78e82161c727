// Giving a token.

import { setToken } from "../api";
import { h, update } from "../dom";
import { isAdmin, live, refresh } from "../live";
import type { Page } from "../page";
import { actions, field, formOf, problem } from "../widgets";

export const signInPage: Page = (root) => {
  const token = h("input", {
    type: "password",
    required: true,
    pattern: "\\s*[!-~]+\\s*",
    autocomplete: "off",
  });
  const status = h("div");

  async function submit(): Promise<void> {
    // Where no token is needed to call, any is taken, and only an admin's changes anything.
    const needsAdmin = live.connection === "up";
    setToken(token.value.trim());
    await refresh();
    if (live.connection === "needs token" || (needsAdmin && !isAdmin())) {
      setToken(null);
      await refresh();
      update(status, problem("The server does not accept that token."));
    } else if (location.hash === "#/sign-in") {
      location.hash = "#/pools";
    }
  }

  root.replaceChildren(
    h("h1", {}, "Sign in"),
    formOf(
      { class: "card stack" },
      submit,
      field("Token", token, "It is kept in this tab until you close it."),
      status,
      actions(h("button", { class: "primary" }, "Sign in")),
    ),
  );
};
