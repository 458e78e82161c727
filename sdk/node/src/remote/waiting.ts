// The assignments that wait for a slot, or for the rest of their payload.

import type { Assignment, Handle } from "./messages";

interface Entry {
  assignment: Assignment;
  pieces: Buffer[];
  missingBytes: number;
}

/** The server bounds it, by the worker's slots and prefetch and by its own payload limit. */
export class WaitingAssignments {
  readonly #entries = new Map<Handle, Entry>(); // In the order in which they came.

  add(assignment: Assignment): void {
    const { handle, payload, payloadSize } = assignment;
    const missingBytes = Number(payloadSize) - payload.length;
    this.#entries.set(handle, { assignment, pieces: [payload], missingBytes });
  }

  addPayload(handle: Handle, piece: Buffer): void {
    const entry = this.#entries.get(handle);
    if (!entry) return;
    entry.pieces.push(piece);
    entry.missingBytes -= piece.length;
  }

  /** Whether it was waiting. */
  remove(handle: Handle): boolean {
    return this.#entries.delete(handle);
  }

  removeAll(): Handle[] {
    const handles = [...this.#entries.keys()];
    this.#entries.clear();
    return handles;
  }

  /**
   * Takes the first assignment, or all of the first batch, once the payloads are whole. It passes
   * over an assignment while an earlier attempt at the same task is running.
   */
  takeNext(isRunning: (taskId: string) => boolean): Assignment[] {
    const first = this.#entries.values().find(({ assignment }) => !isRunning(assignment.taskId));
    if (!first) return [];
    const { batch } = first.assignment;
    const group =
      batch === "0"
        ? [first]
        : [...this.#entries.values()].filter(({ assignment }) => assignment.batch === batch);
    if (group.some(({ missingBytes }) => missingBytes > 0)) return [];
    return group.map(({ assignment, pieces }) => {
      this.#entries.delete(assignment.handle);
      return { ...assignment, payload: Buffer.concat(pieces) };
    });
  }
}
