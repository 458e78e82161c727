// Reading from the server, once or again and again.

import { useEffect, useState } from "react";
import { sleep } from "../server/api";
import { mayPass } from "../server/errors";

const RETRY_MS = 2000;
const changes = new EventTarget();

/** Has everything on the page read again now. */
export function readAgain(): void {
  changes.dispatchEvent(new Event("change"));
}

export type Read<T> = (signal: AbortSignal) => Promise<T>;

export interface Reading<T> {
  /** The latest that was read. It stays through later errors. */
  data?: T;
  /** Why the latest try failed. */
  error?: unknown;
}

/**
 * Calls `read`, and again after `periodMs`, after an error that may pass, and after `readAgain`.
 * There is one call at a time, and none while the tab is hidden. A new `read` starts from nothing.
 */
export function useReading<T>(read: Read<T>, periodMs?: number): Reading<T> {
  const [reading, setReading] = useState<Reading<T> & { read?: Read<T> }>({});

  useEffect(() => {
    async function keepReading(signal: AbortSignal): Promise<void> {
      for (let pause: number | undefined = 0; pause !== undefined;) {
        if (pause > 0) await sleep(pause);
        if (signal.aborted || document.hidden) return;
        const outcome: Reading<T> = await read(signal).then(
          (data) => ({ data }),
          (error: unknown) => ({ error }),
        );
        if (signal.aborted) return;
        setReading((last) => ({
          data: last.read === read ? last.data : undefined,
          ...outcome,
          read,
        }));
        pause = periodMs ?? (mayPass(outcome.error) ? RETRY_MS : undefined);
      }
    }

    let round = new AbortController();
    function restart(): void {
      round.abort();
      round = new AbortController();
      void keepReading(round.signal);
    }
    restart();
    changes.addEventListener("change", restart);
    document.addEventListener("visibilitychange", restart);
    return () => {
      round.abort();
      changes.removeEventListener("change", restart);
      document.removeEventListener("visibilitychange", restart);
    };
  }, [read, periodMs]);

  return reading.read === read ? reading : {};
}
