// One process that runs the user's code, and the lines to and from it.

import { constants as bufferConstants } from "node:buffer";
import { type ChildProcess, spawn } from "node:child_process";
import type { Socket } from "node:net";
import { constants } from "node:os";
import { setImmediate, setTimeout } from "node:timers/promises";
import { parseLine } from "./lines";
import type { AttemptError } from "./messages";
import type { Options } from "./options";

/** How long a dead child's streams are read, if a process that left its group keeps them open. */
const LAST_OUTPUT_MS = 1000;
const LINE_ALLOWANCE = 1 << 20;
/** A child may die of reading part of a longer line, which must then count as an attempt. */
const LONGEST_HARMLESS_LINE = 64 << 10;

export type Failure = AttemptError["failure"];

export interface ChildListener {
  /** An exception means that the child has broken the protocol. Its message says how. */
  onLine(line: object): void;
  onPrint(bytes: Buffer): void;
}

/**
 * Node cannot make a FIFO, so the requests and replies are inherited sockets. The child leads a
 * process group, which is killed when the child exits.
 */
export class Child {
  /** Resolves with why the child ended, after its last line and print. */
  readonly ended: Promise<Failure>;
  readonly #process: ChildProcess;
  readonly #requests?: Socket;
  #longestLine = LINE_ALLOWANCE;
  #killedFor?: Failure;
  #hasExited = false;
  #hasUnreadBytes = false;
  #lastLineLength = 0;

  constructor(
    { program, environment }: Options,
    index: number,
    private readonly listener: ChildListener,
  ) {
    const command = [...process.execArgv, require.resolve("./child_main"), ...program];
    this.#process = spawn(process.execPath, command, {
      detached: true,
      stdio: ["ignore", "pipe", "pipe", "pipe", "pipe", "pipe"], // child_main.ts reads the last.
      env: {
        ...environment,
        THREADMILL_REQUESTS: "/dev/fd/3",
        THREADMILL_REPLIES: "/dev/fd/4",
        THREADMILL_WORKER_INDEX: String(index),
      },
    });
    this.#requests = this.#process.stdio?.[3] as Socket | undefined;
    this.ended = this.#follow();
  }

  get isAlive(): boolean {
    return !this.#hasExited && !this.#killedFor;
  }

  /** Whether the child is known to have ended without reading the last line that it was sent. */
  get hasUnreadLine(): boolean {
    return this.#hasUnreadBytes && this.#lastLineLength <= LONGEST_HARMLESS_LINE;
  }

  send(line: string): void {
    this.#lastLineLength = line.length;
    this.#requests?.write(`${line}\n`, (error) => (this.#hasUnreadBytes ||= Boolean(error)));
  }

  /** Lets a reply be long enough for an output of this many bytes. */
  allowOutput(bytes: number): void {
    const longest = Math.min(3 * bytes + LINE_ALLOWANCE, bufferConstants.MAX_STRING_LENGTH);
    this.#longestLine = Math.max(this.#longestLine, longest);
  }

  /** The child exits once it has read the end of its requests. */
  endRequests(): void {
    this.#requests?.end();
  }

  kill(reason: string, message: string): void {
    this.#killedFor ??= { reason, message: `the worker ${message}` };
    if (!this.#hasExited) this.#killGroup();
  }

  async #follow(): Promise<Failure> {
    const exited = new Promise<Failure>((resolve) => {
      this.#process.on("exit", (code, signal) => resolve(deathOf(code, signal)));
      this.#process.on("error", ({ message }) => resolve({ reason: "START_FAILED", message }));
    });
    if (this.#process.pid === undefined) return exited;
    const [, ...sockets] = this.#process.stdio as unknown as Socket[];
    const [stdout, stderr, requests, replies] = sockets;
    for (const printed of [stdout!, stderr!])
      printed.on("data", (bytes: Buffer) => this.listener.onPrint(bytes));
    // Linux resets a socket whose peer is closed with unread data.
    requests!.on("error", () => (this.#hasUnreadBytes = true)).resume();
    const closed = [stdout!, stderr!, requests!].map(
      (socket) => new Promise((resolve) => socket.on("close", resolve)),
    );
    const read = this.#read(replies!).catch(() => undefined); // Destroying the socket rejects it.
    const death = await exited;
    this.#hasExited = true;
    this.#killGroup();
    await Promise.race([Promise.all([read, ...closed]), setTimeout(LAST_OUTPUT_MS)]);
    for (const socket of sockets) socket.destroy();
    await read;
    return this.#killedFor ?? death;
  }

  async #read(replies: Socket): Promise<void> {
    let unfinished = "";
    for await (const piece of replies.setEncoding("utf8") as AsyncIterable<string>) {
      const lines = piece.split("\n");
      if (unfinished.length + lines[0]!.length > this.#longestLine)
        return this.kill("OUTPUT_TOO_LARGE", `sent a line of over ${this.#longestLine} bytes`);
      lines[0] = unfinished + lines[0];
      unfinished = lines.pop()!;
      if (lines.length === 0) continue;
      // The event loop polls between these, and so delivers all that was printed before the lines.
      await setImmediate();
      await setImmediate();
      try {
        for (const line of lines) if (line.trim()) this.listener.onLine(parseLine(line));
      } catch (error) {
        return this.kill("WORKER_PROTOCOL", (error as Error).message);
      }
    }
  }

  #killGroup(): void {
    try {
      if (this.#process.pid) process.kill(-this.#process.pid, "SIGKILL");
    } catch {
      // The group has no process left.
    }
  }
}

function deathOf(code: number | null, signal: NodeJS.Signals | null): Failure {
  const how = signal ? `was killed by ${signal}` : `exited with code ${code}`;
  return {
    reason: "WORKER_DIED",
    message: `the worker ${how}`,
    code: signal ? constants.signals[signal] : code!,
  };
}
