// Asking before a change, and saying how it went.

import { explain } from "./api";
import { type Child, h, update } from "./dom";
import { refresh } from "./live";
import { actions, button, formOf, note, problem, valuesOf } from "./widgets";

interface Question {
  title: string;
  /** A string becomes a paragraph. */
  content: Child;
  /** The label of the button that acts. With none, the dialog only tells. */
  action?: string;
  isFinal?: boolean;
  /** The dialog stays open while it runs, and shows its error. What it returns is announced. */
  act?: (values: Record<string, string>) => Promise<string>;
}

export function announce(text: string): void {
  const toast = h("p", { class: "toast" }, text);
  document.querySelector("#announcements")?.replaceChildren(toast);
  setTimeout(() => {
    toast.remove();
  }, 6000);
}

export function ask({ title, content, action, isFinal, act }: Question): void {
  const status = h("div");
  const confirm = h("button", { class: isFinal ? "danger" : "primary" }, action);
  const form = formOf(
    {},
    submit,
    h("h2", { id: "dialog-title" }, title),
    typeof content === "string" ? h("p", {}, content) : content,
    status,
    actions(
      button("Close", () => {
        dialog.close();
      }),
      action && confirm,
    ),
  );
  const dialog = h("dialog", { "aria-labelledby": "dialog-title" }, form);

  async function submit(): Promise<void> {
    confirm.disabled = true;
    update(status, note("Working…"));
    try {
      announce((await act?.(valuesOf(form))) ?? "");
      dialog.close();
    } catch (error) {
      if (!dialog.open) ask({ title, content: problem(explain(error)) });
      update(status, problem(explain(error)));
      confirm.disabled = false;
    }
    await refresh();
  }

  dialog.addEventListener("close", () => {
    dialog.remove();
  });
  document.body.append(dialog);
  dialog.showModal();
}

/** For a change that needs no question. */
export async function attempt(act: () => Promise<string>): Promise<void> {
  try {
    announce(await act());
  } catch (error) {
    ask({ title: "That did not work", content: problem(explain(error)) });
  }
  await refresh();
}
