// Making a change on the server: one at a time, with its outcome always told.

import { useRef, useState } from "react";
import { explain, Unreachable } from "../server/errors";
import { announce } from "../widgets/announcements";
import { readAgain } from "./use_reading";

/** It returns what to announce. */
export type Act = () => Promise<string>;

export interface Action {
  /** It does nothing while an earlier call is unanswered. */
  run: (act: Act) => void;
  isBusy: boolean;
}

/** `onError` gets a sentence for a person. By default that is announced. */
export function useAction(onError = (text: string) => announce(text, "bad")): Action {
  // A second press can come before the next render, so the guard is not state.
  const isRunning = useRef(false);
  const [isBusy, setBusy] = useState(false);

  async function run(act: Act): Promise<void> {
    if (isRunning.current) return;
    isRunning.current = true;
    setBusy(true);
    try {
      announce(await act());
    } catch (error) {
      const doubt = error instanceof Unreachable ? " The change may have been made." : "";
      onError(explain(error) + doubt);
    }
    isRunning.current = false;
    setBusy(false);
    readAgain();
  }

  return { run: (act) => void run(act), isBusy };
}
