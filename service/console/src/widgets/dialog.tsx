// Asking before a change. A dialog is part of its page, so it goes when the page does.

import {
  createContext,
  type ReactNode,
  useContext,
  useId,
  useLayoutEffect,
  useRef,
  useState,
} from "react";
import { createPortal } from "react-dom";
import { type Act, useAction } from "../hooks/use_action";
import { announce } from "./announcements";
import { Form } from "./controls";
import { Actions } from "./layout";
import { Problem } from "./text";

const CloseContext = createContext(() => {});

/** Its child is a `Dialog`, or a component that shows one. That is made anew at each opening. */
export function DialogButton({ label, children }: { label: string; children: ReactNode }) {
  const [isOpen, setOpen] = useState(false);
  return (
    <>
      <button type="button" onClick={() => setOpen(true)}>
        {label}…
      </button>
      {isOpen && (
        <CloseContext.Provider value={() => setOpen(false)}>{children}</CloseContext.Provider>
      )}
    </>
  );
}

interface DialogProps {
  title: string;
  /** The label of the button that acts. With none, the dialog only tells. */
  action?: string | false;
  /** Whether the change cannot be undone. */
  isFinal?: boolean;
  /** The dialog stays open while it runs, and shows its error. */
  act: Act;
  children: ReactNode;
}

export function Dialog({ title, action, isFinal, act, children }: DialogProps) {
  const close = useContext(CloseContext);
  const element = useRef<HTMLDialogElement>(null);
  const titleId = useId();
  const [error, setError] = useState("");
  const { run, isBusy } = useAction((text) =>
    element.current ? setError(text) : announce(text, "bad"),
  );

  useLayoutEffect(() => {
    const dialog = element.current;
    dialog?.showModal();
    return () => dialog?.close(); // That gives the focus back.
  }, []);

  async function confirm(): Promise<string> {
    setError("");
    const outcome = await act();
    if (element.current) close();
    return outcome;
  }

  return createPortal(
    <dialog ref={element} aria-labelledby={titleId} onClose={close}>
      <Form onSubmit={() => action && run(confirm)}>
        <h2 id={titleId}>{title}</h2>
        {children}
        {error && <Problem>{error}</Problem>}
        <Actions>
          <button type="button" onClick={close}>
            Close
          </button>
          {action && (
            <button className={isFinal ? "danger" : "primary"} aria-disabled={isBusy}>
              {isBusy ? "Working…" : action}
            </button>
          )}
        </Actions>
      </Form>
    </dialog>,
    document.body,
  );
}
