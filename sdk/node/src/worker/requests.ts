// The lines that the server sends to a worker.

import { openSync } from "node:fs";
import { Socket } from "node:net";
import type { ChildFailure } from "../errors";

/** `raw` says that the output is not of a JSON content type. */
export type ChildResult = { id: string; output: string; raw?: boolean } | ChildFailure;

export interface Request {
  id: string;
  payload: string;
  params: Record<string, string>;
  traceparent?: string;
  handler?: string;
  attempt?: number;
  max_attempts?: number;
  key?: string;
  content_type?: string;
  client?: string;
  results?: ChildResult[];
}

export type ServerLine = Request | { batch: Request[] } | { cancel: string };

/** As in a shell, `/dev/fd/N` is that inherited descriptor. Linux cannot reopen one for a socket. */
export function openChannel(path: string, flags: "r" | "w"): number {
  const [, inherited] = /^\/dev\/fd\/(\d+)$/.exec(path) ?? [];
  return inherited ? Number(inherited) : openSync(path, flags);
}

/**
 * Opens the FIFO as a socket, which the event loop polls. A file stream would block one of Node's
 * threads in `read`, and the process could then not exit, even after an uncaught exception.
 */
export function openRequests(path: string): AsyncGenerator<ServerLine> {
  const fifo = new Socket({ fd: openChannel(path, "r"), readable: true, writable: false });
  return parseLines(fifo.setEncoding("utf8"));
}

/** Only LF ends a line. `readline` also splits at U+2028 and U+2029, which JSON allows in text. */
async function* parseLines(pieces: AsyncIterable<string>): AsyncGenerator<ServerLine> {
  let unfinished = "";
  for await (const piece of pieces) {
    const lines = piece.split("\n");
    lines[0] = unfinished + lines[0];
    unfinished = lines.pop()!;
    for (const line of lines) yield JSON.parse(line) as ServerLine;
  }
}
