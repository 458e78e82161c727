// Reading a caller's stream or iterable, without losing its data or its error.

import { isReadable, Readable } from "node:stream";
import { unlessAborted } from "./signals";
import type { Source } from "./types";

/** The streams and generators that have been a payload. A second reading would find them empty. */
const spent = new WeakSet<object>();

/**
 * Asks `source` for its first item now, and keeps that or the error for the reader of the result.
 * A stream cannot wait for a reader: Node discards a child's unread output when the child exits,
 * and a stream's error with no listener ends the program.
 */
export function startReading<T>(
  source: Iterable<T> | AsyncIterable<T>,
  signal?: AbortSignal,
): AsyncIterable<T> {
  const items = (async function* () {
    if (source instanceof Readable) checkNothingLost(source);
    if (source instanceof ReadableStream) checkNotUsedUp(source);
    yield* source;
  })();
  let next = items.next();
  next.catch(() => undefined);
  return (async function* () {
    let isReading = true;
    try {
      for (;;) {
        const item = await unlessAborted(next, signal);
        isReading = false;
        if (item.done) return;
        yield item.value;
        next = items.next();
        isReading = true;
      }
    } finally {
      // `return` waits for a read that is under way, and a stalled source never completes that.
      const closed = items.return().catch(() => undefined);
      if (!isReading) await closed;
      else if (source instanceof Readable) source.destroy();
    }
  })();
}

/** Like `startReading`, for one task's payload. */
export function claimPayload(source: Source, signal?: AbortSignal): Source {
  if (typeof source === "string" || source instanceof Uint8Array) return source;
  if (typeof source !== "object" || source === null)
    throw new TypeError(`the payload is ${String(source)}; give bytes, text or a stream`);
  if (spent.has(source)) throw new TypeError("the stream was already the payload of another call");
  if (source instanceof Readable || source instanceof ReadableStream || "next" in source)
    spent.add(source);
  return startReading(source, signal);
}

/** A paused stream is accepted, since its owner may have read a header on purpose. */
function checkNothingLost(stream: Readable): void {
  if (stream.readableDidRead && (stream.readableEnded || stream.readableFlowing)) {
    throw new TypeError(
      "the stream has already given out its data; " +
        "pass a child's stdout to the client before any await, or Node may discard it",
    );
  }
}

/** These two functions of Node's take a web stream too, although their types do not say so. */
function checkNotUsedUp(stream: ReadableStream): void {
  if (Readable.isDisturbed(stream as never) && !isReadable(stream as never))
    throw new TypeError("the stream has already given out its data");
}
