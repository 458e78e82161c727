// An attempt that has started: what it has made, and how much of that the server has been sent.

import { LogTail } from "./log_tail";
import type { Assignment, AttemptError, KeptAttempt, Report } from "./messages";
import { Spool } from "./spool";

export class Attempt {
  readonly #began = performance.now();
  readonly #output = new Spool();
  readonly #log: LogTail;
  #outputSent = 0;
  /** The output is the JSON of a fork. */
  #forks = false;
  #progress: Report["progress"];
  #isProgressSent = false;
  #error?: AttemptError;
  #end?: Pick<Report, "end" | "error" | "runMicroseconds">;
  #isEndSent = false;
  #isAbandoned = false;

  /** `onNews` is called when there is more to report. Output and the end are urgent. */
  constructor(
    readonly assignment: Omit<Assignment, "payload">,
    private readonly onNews: (isUrgent: boolean) => void,
  ) {
    this.#log = new LogTail(Number(assignment.logOffset));
  }

  get hasFailed(): boolean {
    return this.#error !== undefined;
  }

  get hasUnsentOutput(): boolean {
    return this.#outputSent < this.#output.size;
  }

  /** Output that cannot be kept fails the attempt. */
  addOutput(bytes: Buffer): void {
    if (this.hasFailed) return;
    const tooLarge = (message: string): void =>
      this.fail({ failure: { reason: "OUTPUT_TOO_LARGE", message } });
    const limit = Number(this.assignment.outputLimit);
    if (this.#output.size + bytes.length > limit)
      return tooLarge(`the output is larger than the server's limit of ${limit} bytes`);
    try {
      this.#output.append(bytes);
    } catch (error) {
      return tooLarge(`the worker cannot store the output: ${(error as Error).message}`);
    }
    this.onNews(true);
  }

  /** A fork that cannot be sent fails the attempt. */
  setFork(json: Buffer): void {
    const invalid = (message: string): void =>
      this.fail({ failure: { reason: "INVALID_FORK", message }, permanent: true });
    const limit = Number(this.assignment.outputLimit);
    if (this.#output.size > 0)
      return invalid("a task cannot fork after it has sent chunks of output");
    if (json.length > limit)
      return invalid(`the fork is larger than limits.output_size, ${limit} bytes`);
    this.#forks = true;
    this.addOutput(json);
  }

  addLog(bytes: Buffer): void {
    this.#log.append(bytes);
    this.onNews(false);
  }

  setProgress(progress: Report["progress"]): void {
    this.#progress = progress;
    this.#isProgressSent = false;
    this.onNews(false);
  }

  /** The first error is the one that the end reports. */
  fail(error: AttemptError): void {
    this.#error ??= error;
  }

  finish(error?: AttemptError): void {
    if (error) this.fail(error);
    this.#end = {
      end: this.hasFailed ? "ATTEMPT_END_FAILED" : "ATTEMPT_END_SUCCEEDED",
      error: this.#error,
      runMicroseconds: Math.round((performance.now() - this.#began) * 1000),
    };
    this.onNews(true);
  }

  /** For a new stream. Without `kept`, the server wants only the end. */
  resume(kept?: KeptAttempt): void {
    if (kept) {
      this.#outputSent = Number(kept.outputOffset);
      this.#log.rewind(Number(kept.logOffset));
    } else {
      this.abandon();
    }
    this.#isProgressSent = this.#isEndSent = false;
    this.onNews(true);
  }

  /** Frees the output. The attempt then counts as failed, so that no server takes it for whole. */
  abandon(): void {
    this.#isAbandoned = true;
    this.#output.discard();
    this.fail({ failure: { reason: "WORKER_ERROR", message: "the server gave up the attempt" } });
    if (this.#end) this.#end = { ...this.#end, end: "ATTEMPT_END_FAILED", error: this.#error };
  }

  /** What is unsent, with at most `room` bytes of output. The end comes after all the output. */
  takeReport(room: number): Report | undefined {
    if (this.#isEndSent) return undefined;
    const report: Report = { handle: this.assignment.handle };
    if (!this.#isAbandoned) {
      if (this.hasUnsentOutput) report.output = this.#output.read(this.#outputSent, room);
      this.#outputSent += report.output?.length ?? 0;
      if (this.#forks) report.forks = true;
      report.log = this.#log.take();
      if (!this.#isProgressSent) report.progress = this.#progress;
      this.#isProgressSent = true;
    }
    this.#isEndSent = this.#end !== undefined && !this.hasUnsentOutput;
    if (this.#isEndSent) return Object.assign(report, this.#end);
    return report.output || report.log || report.progress ? report : undefined;
  }
}
