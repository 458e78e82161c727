// How a change went. It is shown whatever page the person has gone to since.

import { useSyncExternalStore } from "react";

const SHOWN_MS = 8000;

interface Announcement {
  text: string;
  tone?: "bad";
}

let latest: Announcement | undefined;
const listeners = new Set<() => void>();

function show(announcement?: Announcement): void {
  latest = announcement;
  for (const listener of listeners) listener();
}

/** Bad news stays until it is dismissed. */
export function announce(text: string, tone?: "bad"): void {
  const announcement = text ? { text, tone } : undefined;
  show(announcement);
  if (!tone) setTimeout(() => latest === announcement && show(), SHOWN_MS);
}

function subscribe(listener: () => void): () => void {
  listeners.add(listener);
  return () => listeners.delete(listener);
}

export function Announcements() {
  const shown = useSyncExternalStore(subscribe, () => latest);
  return (
    <div role="status">
      {shown && (
        <p className={`toast ${shown.tone ?? ""}`}>
          {shown.text}
          {shown.tone && <button onClick={() => show()}>Dismiss</button>}
        </p>
      )}
    </div>
  );
}
