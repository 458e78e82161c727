// The attempts that the server has not acknowledged, and the reports that they owe it.

import { Attempt } from "./attempt";
import type { Assignment, Handle, HeldAttempt, KeptAttempt, Report } from "./messages";

/** A message takes no further report once it is this long. The server's limit is 4 MiB. */
const MESSAGE_BYTES = 1 << 20;
/** A bound on a report's size, without its output, log and texts. */
const REPORT_OVERHEAD = 100;

function sizeOf({ output, log, progress, error }: Report): number {
  const texts = (progress?.message ?? "") + (error?.failure.message ?? "");
  return REPORT_OVERHEAD + (output?.length ?? 0) + (log?.length ?? 0) + Buffer.byteLength(texts);
}

export class Outbox {
  readonly #held = new Map<Handle, Attempt>();
  readonly #withNews = new Set<Attempt>();
  readonly #returned = new Set<Handle>();

  /** `onNews` is called when there is more to report. */
  constructor(private readonly onNews: (isUrgent: boolean) => void) {}

  get heldCount(): number {
    return this.#held.size;
  }

  get hasNews(): boolean {
    return this.#withNews.size + this.#returned.size > 0;
  }

  find(handle: Handle): Attempt | undefined {
    return this.#held.get(handle);
  }

  /** Holds an attempt that is starting. It does not keep the payload. */
  hold(assignment: Assignment): Attempt {
    const withoutPayload = { ...assignment, payload: undefined };
    const attempt = new Attempt(withoutPayload, (isUrgent) => {
      if (this.#held.get(assignment.handle) !== attempt) return;
      this.#withNews.add(attempt);
      this.onNews(isUrgent);
    });
    this.#held.set(assignment.handle, attempt);
    return attempt;
  }

  forget(handle: Handle): void {
    const attempt = this.#held.get(handle);
    if (!attempt) return;
    attempt.abandon();
    this.#held.delete(handle);
    this.#withNews.delete(attempt);
  }

  /** For an assignment that the user's code has not seen. */
  giveBack(handle: Handle): void {
    this.forget(handle);
    this.#returned.add(handle);
    this.onNews(true);
  }

  /** The server queues again whatever a Hello leaves out, so no return is owed after this. */
  listForHello(): HeldAttempt[] {
    this.#returned.clear();
    return [...this.#held.values()].map(({ assignment: { handle, taskId, stamp } }) => {
      return { handle, taskId, stamp };
    });
  }

  /** Goes back to what a Welcome says that the server has. Gives the attempts that it did not keep. */
  resume(kept: KeptAttempt[]): Attempt[] {
    const keptByHandle = new Map(kept.map((each) => [each.handle, each]));
    for (const [handle, attempt] of this.#held) attempt.resume(keptByHandle.get(handle));
    return [...this.#held.values()].filter(
      ({ assignment }) => !keptByHandle.has(assignment.handle),
    );
  }

  /** The reports of one message. An attempt with more output waits behind the others. */
  takeReports(): Report[] {
    const reports: Report[] = [];
    let room = MESSAGE_BYTES;
    const add = (report: Report): void => {
      reports.push(report);
      room -= sizeOf(report);
    };
    for (const handle of this.#returned) {
      if (room <= 0) break;
      this.#returned.delete(handle);
      add({ handle, end: "ATTEMPT_END_RETURNED" });
    }
    for (const attempt of [...this.#withNews]) {
      if (room <= 0) break;
      this.#withNews.delete(attempt);
      const report = attempt.takeReport(room);
      if (report) add(report);
      if (attempt.hasUnsentOutput) this.#withNews.add(attempt);
    }
    return reports;
  }
}
