// One remote worker: a stream to the server, and a child that is replaced whenever it ends.

import { randomBytes } from "node:crypto";
import { hostname } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { Dialer } from "./dialer";
import { Execution } from "./execution";
import type { Offer } from "./lines";
import { say } from "./log";
import { type Handle, type Hello, timerDelay } from "./messages";
import type { WorkRequest, WorkResponse } from "./messages";
import type { Options } from "./options";
import { Outbox } from "./outbox";
import { WaitingAssignments } from "./waiting";

const PREFETCH = 256;
const FIRST_RESTART_MS = 100;
const LONGEST_RESTART_MS = 10_000;

export class RemoteWorker {
  /** Resolves once the worker has left, with whether it did so without a fault. */
  readonly ended: Promise<boolean>;
  readonly #id = randomBytes(32);
  readonly #waiting = new WaitingAssignments();
  readonly #outbox = new Outbox((isUrgent) => this.#dialer.stream?.wake(isUrgent));
  readonly #dialer: Dialer;
  #execution!: Execution;
  /** That of the latest child that became ready. */
  #offer?: Offer;
  #connections = 0;
  #slotsSent = 0;
  #state: "working" | "draining" | "killed" | "leaving" = "working";
  #patience?: NodeJS.Timeout;
  #onEnd!: (isClean: boolean | Promise<boolean>) => void;

  constructor(
    private readonly options: Options,
    private readonly index: number,
  ) {
    this.ended = new Promise((resolve) => (this.#onEnd = resolve));
    this.#dialer = new Dialer(options, (message) => this.#say(message), {
      hello: () => this.#hello(),
      onResponse: (response) => this.#onResponse(response),
      takeRequest: () => this.#takeRequest(),
      hasMore: () => this.#outbox.hasNews,
      onDisconnect: () => {
        this.#waiting.removeAll();
        this.#advance();
      },
      onRefusal: (why) => this.#leave(why),
    });
    void this.#keepChild();
  }

  /** Takes no more tasks, and leaves once the server has acknowledged those that it has. */
  drain(): void {
    if (this.#state === "working") this.#state = "draining";
    this.#advance();
  }

  /** Kills the child, and leaves without waiting for a server that is away. */
  kill(): void {
    if (this.#state !== "leaving") this.#state = "killed";
    this.#execution.kill("was killed by a second signal to its supervisor");
    this.#advance();
  }

  get #slots(): number {
    return this.#state === "working" ? (this.#execution.offer?.concurrency ?? 0) : 0;
  }

  async #keepChild(): Promise<void> {
    for (let delay = FIRST_RESTART_MS; this.#state === "working";) {
      this.#execution = new Execution(this.options, this.index, this.#outbox, () =>
        this.#advance(),
      );
      const { message } = await this.#execution.ended;
      this.#onChildEnd(message);
      if (this.#execution.hasAnswered) delay = FIRST_RESTART_MS;
      await sleep(delay);
      delay = Math.min(2 * delay, LONGEST_RESTART_MS);
    }
  }

  #onChildEnd(why: string): void {
    if (this.#state === "leaving") return;
    if (!this.#offer) return this.#leave(`cannot start ${this.options.program[0]}: ${why}`);
    this.#say(this.#state === "working" ? `${why}; starting another` : why);
    this.#advance();
  }

  /** Does whatever the present state calls for. It runs after every event. */
  #advance(): void {
    const execution = this.#execution;
    if (execution.offer && execution.offer !== this.#offer) this.#adopt(execution.offer);
    if (this.#slots === 0)
      for (const each of this.#waiting.removeAll()) this.#outbox.giveBack(each);
    while (execution.hasFreeSlot) {
      const next = this.#waiting.takeNext((taskId) => execution.isRunning(taskId));
      if (next.length === 0) break;
      execution.start(next);
    }
    if (this.#slots !== this.#slotsSent) this.#dialer.stream?.wake(true);
    if (this.#state !== "working" && execution.isIdle) this.#leaveIfDone();
  }

  /** Only a Hello carries the version and the declaration. */
  #adopt(offer: Offer): void {
    const old = this.#offer;
    this.#offer = offer;
    if (!old) {
      void this.#dialer.run();
    } else if (old.version !== offer.version || old.declaration !== offer.declaration) {
      this.#dialer.stream?.close("the worker's code has changed");
    }
  }

  #hello(): Hello {
    this.#slotsSent = this.#slots;
    return {
      app: this.options.app,
      workerId: this.#id,
      connectionNumber: ++this.#connections,
      host: hostname(),
      pid: process.pid,
      version: this.#offer!.version,
      declaration: this.#offer!.declaration,
      slots: { count: this.#slots, prefetch: PREFETCH },
      attempts: this.#outbox.listForHello(),
    };
  }

  #takeRequest(): WorkRequest | undefined {
    const reports = this.#outbox.takeReports();
    if (this.#slots === this.#slotsSent) return reports.length > 0 ? { reports } : undefined;
    this.#slotsSent = this.#slots;
    return { slots: { count: this.#slots, prefetch: PREFETCH }, reports };
  }

  #onResponse(response: WorkResponse): void {
    if (response.welcome)
      for (const lost of this.#outbox.resume(response.welcome.kept)) this.#execution.cancel(lost);
    for (const handle of response.acknowledged) {
      this.#cancel(handle); // The server may give up an attempt that is still running.
      this.#outbox.forget(handle);
    }
    for (const assignment of response.assignments) this.#waiting.add(assignment);
    for (const { handle, data } of response.payloads) this.#waiting.addPayload(handle, data);
    for (const handle of [...response.cancelled, ...response.recalled])
      if (this.#waiting.remove(handle)) this.#outbox.giveBack(handle);
    for (const handle of response.cancelled) this.#cancel(handle);
    this.#advance();
  }

  #cancel(handle: Handle): void {
    const attempt = this.#outbox.find(handle);
    if (attempt) this.#execution.cancel(attempt);
  }

  /** For a worker that is stopping, and whose attempts have all ended. */
  #leaveIfDone(): void {
    const count = this.#outbox.heldCount;
    if (count === 0) return this.#leave();
    const fault = `leaving with ${count} of its results not acknowledged by a server`;
    const isConnected = this.#dialer.stream?.isWelcomed;
    if (this.#state === "killed") return this.#leave(isConnected ? undefined : fault);
    if (isConnected) {
      clearTimeout(this.#patience);
      this.#patience = undefined;
    } else {
      this.#patience ??= setTimeout(() => this.#leave(fault), timerDelay(this.#dialer.lease));
    }
  }

  #leave(fault?: string): void {
    if (this.#state === "leaving") return;
    this.#state = "leaving";
    if (fault) this.#say(fault);
    this.#onEnd(Promise.all([this.#dialer.leave(), this.#execution.dismiss()]).then(() => !fault));
  }

  #say(message: string): void {
    say(this.options.processes > 1 ? `worker ${this.index}: ${message}` : message);
  }
}
