// Forms and buttons. A busy button is never `disabled`, which would take the focus from it.

import { cloneElement, type FormHTMLAttributes, type ReactElement, useId } from "react";
import { type Act, useAction } from "../hooks/use_action";

/**
 * Drops the second click of a double click, and the repeats of a held Enter. By then the first has
 * often put another button in the same place, such as Resume or a dialog's.
 */
export function ignoreRepeatedPresses(): void {
  const drop = (event: Event): void => {
    event.preventDefault();
    event.stopPropagation();
  };
  const isOn = ({ target }: Event, selector: string): boolean =>
    target instanceof Element && target.closest(selector) !== null;
  addEventListener(
    "click",
    (event) => event.detail > 1 && isOn(event, "button, a") && drop(event),
    true,
  );
  addEventListener(
    "keydown",
    (event) => event.repeat && event.key === "Enter" && isOn(event, "button, input") && drop(event),
    true,
  );
}

/** For a change that needs no question. */
export function ActionButton({ act, children }: { act: Act; children: string }) {
  const { run, isBusy } = useAction();
  return (
    <button type="button" aria-disabled={isBusy} onClick={() => run(act)}>
      {children}
    </button>
  );
}

type FormProps = Omit<FormHTMLAttributes<HTMLFormElement>, "onSubmit"> & { onSubmit: () => void };

/** The page handles its submission, and the browser does not. */
export const Form = ({ onSubmit, ...rest }: FormProps) => (
  <form
    {...rest}
    onSubmit={(event) => {
      event.preventDefault();
      onSubmit();
    }}
  />
);

interface FieldProps {
  label: string;
  hint?: string | false;
  /** One input, select or textarea. */
  children: ReactElement;
}

export function Field({ label, hint, children }: FieldProps) {
  const id = useId();
  return (
    <div className="field">
      <label htmlFor={id}>{label}</label>
      {cloneElement(children, { id, "aria-describedby": hint ? `${id}hint` : undefined })}
      {hint && <small id={`${id}hint`}>{hint}</small>}
    </div>
  );
}
