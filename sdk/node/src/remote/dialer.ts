// Keeps one worker connected: dials, waits and dials again.

import { setTimeout } from "node:timers/promises";
import { status } from "@grpc/grpc-js";
import { BROKEN } from "../connection";
import { type Endpoint, findEndpoints } from "./endpoints";
import type { Hello } from "./messages";
import type { Options } from "./options";
import { Stream, type StreamListener } from "./stream";

const FIRST_WAIT_MS = 250;
const LONGEST_WAIT_MS = 3000;
/** How long a worker that leaves waits for the server to end the stream. */
const GOODBYE_MS = 3000;

export interface DialerListener extends StreamListener {
  hello(): Hello;
  onDisconnect(): void;
  /** The worker has never been welcomed, and dialling again would not help. */
  onRefusal(why: string): void;
}

export class Dialer {
  /** The latest stream, which may have ended. */
  stream?: Stream;
  /** In milliseconds, from the last Welcome. */
  lease = Infinity;
  #isStopped = false;
  #waitLimit = FIRST_WAIT_MS;
  /** The last cause of failure that was logged for each endpoint or name. */
  readonly #causes = new Map<string, string>();

  constructor(
    private readonly options: Options,
    private readonly say: (message: string) => void,
    private readonly listener: DialerListener,
  ) {}

  async run(): Promise<void> {
    const { addresses } = this.options;
    while (!this.#isStopped) {
      const endpoints = await findEndpoints(addresses, (name, cause) => this.#note(name, cause));
      for (const endpoint of endpoints) if (this.#isStopped || (await this.#dial(endpoint))) break;
      const limit = Math.min(this.#waitLimit, LONGEST_WAIT_MS, this.lease / 6);
      this.#waitLimit = 2 * limit;
      await setTimeout(Math.random() * limit);
    }
  }

  /** Half-closes the stream, and dials no more. */
  async leave(): Promise<void> {
    this.#isStopped = true;
    this.stream?.leave();
    await Promise.race([this.stream?.ended, setTimeout(GOODBYE_MS)]);
    this.stream?.close("the worker has left");
  }

  /** Resolves when the stream has ended, with whether it was welcomed. */
  async #dial(endpoint: Endpoint): Promise<boolean> {
    const { address, target } = endpoint;
    let stream: Stream;
    try {
      stream = this.stream = new Stream(endpoint, this.options, this.listener.hello(), this.lease, {
        ...this.listener,
        onResponse: (response) => {
          if (response.welcome) this.#onWelcome(address);
          this.listener.onResponse(response);
        },
      });
    } catch (error) {
      this.#onFailure("files", (error as Error).message, true);
      return false;
    }
    const { code, details } = await stream.ended;
    this.listener.onDisconnect();
    const wasWelcomed = stream.lease !== undefined;
    const isRefusal = code !== status.OK && !BROKEN.includes(code);
    if (wasWelcomed && !isRefusal) this.#waitLimit = FIRST_WAIT_MS;
    const cause = isRefusal
      ? `${address} refused the worker: ${status[code]}: ${details || "it gave no reason"}`
      : `${wasWelcomed ? "lost" : "cannot reach"} ${address}: ${rootCause(details)}`;
    this.#onFailure(target, cause, isRefusal);
    return wasWelcomed;
  }

  #onWelcome(address: string): void {
    this.lease = this.stream!.lease!;
    this.#causes.clear();
    this.say(`connected to ${address}, for the app ${this.options.app}`);
  }

  #onFailure(place: string, cause: string, isRefusal: boolean): void {
    if (this.#isStopped) return;
    if (!isRefusal || this.lease !== Infinity) return this.#note(place, cause);
    this.#isStopped = true;
    this.listener.onRefusal(cause);
  }

  #note(place: string, cause: string): void {
    if (this.#causes.get(place) !== cause) this.say(`${cause}; dialling again`);
    this.#causes.set(place, cause);
  }
}

/** Leaves out what grpc-js puts around a cause, such as the time, which differs on every dial. */
const rootCause = (details: string): string =>
  details
    .replace(/^No connection established\. Last error: (Error: )?/, "")
    .replace(/\s*(\(\d{4}-[^)]*\))?\.?\s*(Resolution note:.*)?$/s, "");
