// The attempts that one child runs, from their requests to their ends.

import type { Attempt } from "./attempt";
import { Child, type Failure } from "./child";
import { errorOf, type Offer, offerOf, progressOf, requestLine } from "./lines";
import type { ReadyLine, Reply } from "./lines";
import { echo } from "./log";
import { type Assignment, timerDelay } from "./messages";
import type { Options } from "./options";
import type { Outbox } from "./outbox";

/** How long an idle child has to exit after the end of its requests. */
const EXIT_GRACE_MS = 5000;

export class Execution {
  /** Set once the child is ready, until it has ended. */
  offer?: Offer;
  wasReady = false;
  hasAnswered = false;
  /** Resolves with why the child ended, once each of its attempts has an end. */
  readonly ended: Promise<Failure>;
  readonly #child: Child;
  readonly #running = new Map<string, Attempt>(); // By task id.
  readonly #killTimers = new Map<Attempt, NodeJS.Timeout>();
  /** The attempts that the last line to the child asked for. */
  #lastRequested: Attempt[] = [];

  /** `onChange` is called when the child becomes ready, and when an attempt ends. */
  constructor(
    private readonly options: Options,
    index: number,
    private readonly outbox: Outbox,
    private readonly onChange: () => void,
  ) {
    this.#child = new Child(options, index, {
      onLine: (line) => (this.wasReady ? this.#onReply(line as Reply) : this.#onReady(line)),
      onPrint: (bytes) => this.#onPrint(bytes),
    });
    this.ended = this.#child.ended.then((failure) => this.#onEnd(failure));
  }

  get isIdle(): boolean {
    return this.#running.size === 0;
  }

  get hasFreeSlot(): boolean {
    return this.#child.isAlive && this.#running.size < (this.offer?.concurrency ?? 0);
  }

  isRunning(taskId: string): boolean {
    return this.#running.has(taskId);
  }

  /** Starts one assignment, or one batch. */
  start(assignments: Assignment[]): void {
    const attempts = assignments.map((assignment) => this.outbox.hold(assignment));
    try {
      this.#child.send(requestLine(assignments));
    } catch (error) {
      const message = `the payload is too large for Node: ${(error as Error).message}`;
      for (const each of attempts) each.finish({ failure: { reason: "START_FAILED", message } });
      return;
    }
    this.#lastRequested = attempts;
    for (const attempt of attempts) {
      this.#running.set(attempt.assignment.taskId, attempt);
      this.#child.allowOutput(Number(attempt.assignment.outputLimit));
    }
  }

  /** Tells a running attempt to stop, and kills the child if it still runs after its kill_grace. */
  cancel(attempt: Attempt): void {
    const { taskId, killGraceMicroseconds } = attempt.assignment;
    if (this.#running.get(taskId) !== attempt || this.#killTimers.has(attempt)) return;
    this.#child.send(JSON.stringify({ cancel: taskId }));
    this.#lastRequested = [];
    const kill = (): void => this.kill("did not end a stopped task within kill_grace");
    this.#killTimers.set(
      attempt,
      setTimeout(kill, timerDelay(Number(killGraceMicroseconds) / 1000)),
    );
  }

  /** `why` is a clause about the worker, such as "was stopped". */
  kill(why: string): void {
    this.#child.kill("WORKER_DIED", why);
  }

  /** For a child that runs no attempt. */
  async dismiss(): Promise<void> {
    const timer = setTimeout(() => this.kill("was stopped"), this.offer ? EXIT_GRACE_MS : 0);
    this.#child.endRequests();
    await this.ended;
    clearTimeout(timer);
  }

  #onReady(line: object): void {
    this.offer = offerOf(line as ReadyLine, this.options);
    this.wasReady = true;
    this.onChange();
  }

  #onReply(reply: Reply): void {
    const { id, log, output, chunk = output, fork } = reply;
    const attempt = this.#running.get(id);
    if (!attempt) throw new Error(`sent a line for a task that it does not hold: ${id}`);
    if (log !== undefined) this.#log(Buffer.from(log.endsWith("\n") ? log : `${log}\n`), [attempt]);
    if (reply.progress !== undefined) attempt.setProgress(progressOf(reply));
    if (chunk) attempt.addOutput(Buffer.from(chunk, "base64"));
    if (fork) attempt.setFork(Buffer.from(JSON.stringify(fork)));
    if (output !== undefined || fork || reply.error !== undefined) {
      attempt.finish(errorOf(reply));
      clearTimeout(this.#killTimers.get(attempt));
      this.#killTimers.delete(attempt);
      this.#running.delete(id);
      this.hasAnswered = true;
      this.onChange();
    } else if (attempt.hasFailed) {
      this.cancel(attempt);
    }
  }

  /** A named client must not read what another client's task may have printed. */
  #onPrint(bytes: Buffer): void {
    const held = [...this.#running.values()];
    const isMixed = new Set(held.map(({ assignment }) => assignment.client)).size > 1;
    this.#log(bytes, isMixed ? held.filter(({ assignment }) => !assignment.client) : held);
  }

  #log(bytes: Buffer, attempts: Iterable<Attempt>): void {
    echo(bytes);
    for (const attempt of attempts) attempt.addLog(bytes);
  }

  #onEnd(failure: Failure): Failure {
    this.offer = undefined;
    for (const timer of this.#killTimers.values()) clearTimeout(timer);
    for (const { assignment } of this.#child.hasUnreadLine ? this.#lastRequested : [])
      if (this.#running.delete(assignment.taskId)) this.outbox.giveBack(assignment.handle);
    const hasNeighbours = this.#running.size > 1;
    const shared = { ...failure, reason: hasNeighbours ? "WORKER_DIED" : failure.reason };
    // The message quotes the child's line, which may be about any task that it has had.
    const hasClient = [...this.#running.values()].some(({ assignment }) => assignment.client);
    if (hasClient && failure.reason === "WORKER_PROTOCOL")
      shared.message = "the worker broke the protocol; its supervisor's log says how";
    for (const attempt of this.#running.values())
      attempt.finish({ failure: shared, hasNeighbours });
    this.#running.clear();
    return failure;
  }
}
