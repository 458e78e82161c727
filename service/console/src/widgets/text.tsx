// Small pieces of text that several pages have.

import type { ReactNode } from "react";
import type { Reading } from "../hooks/use_reading";
import { taskAddress } from "../logic/address";
import { time, word } from "../logic/format";
import { explain } from "../server/errors";
import type { Failure } from "../server/messages";

const TONES: Record<string, string> = {
  succeeded: "good",
  ready: "good",
  up: "good",
  running: "busy",
  paused: "warn",
  scheduled: "warn",
  shutdown: "warn",
  "not ready": "warn",
  failed: "bad",
  "timed out": "bad",
  expired: "bad",
  discarded: "bad",
  stop: "bad",
  terminated: "bad",
  silent: "bad",
  failing: "bad",
};

export const Badge = ({ text }: { text: string }) => (
  <span className={`badge ${TONES[text] ?? ""}`}>{text}</span>
);

export const StateBadge = ({ state }: { state: string }) => (
  <Badge text={word(state, "TASK_STATE_")} />
);

export const Note = ({ children }: { children: ReactNode }) => <p className="note">{children}</p>;

export const Problem = ({ children }: { children: ReactNode }) => (
  <p className="problem" role="alert">
    {children}
  </p>
);

export const Time = ({ of }: { of: string }) => (
  <time dateTime={of} title={of}>
    {time(of)}
  </time>
);

export const TaskLink = ({ id }: { id: string }) => (
  <a href={taskAddress(id)}>
    <code>{id}</code>
  </a>
);

export const failureText = ({ message, reason }: Failure): string =>
  message ? `${message} (${reason})` : reason;

/** Shows what was read, and above it why that may be out of date. */
export function Loaded<T>(props: { reading: Reading<T>; children: (data: T) => ReactNode }) {
  const { data, error } = props.reading;
  return (
    <>
      {error !== undefined && <Problem>{explain(error)}</Problem>}
      {data !== undefined ? props.children(data) : error === undefined && <Note>Loading…</Note>}
    </>
  );
}
