// An attempt's output, which is kept until the server has acknowledged it.

import { randomUUID } from "node:crypto";
import { closeSync, openSync, readSync, unlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

const MOST_IN_MEMORY = 1 << 20;

/** Holds the first 1 MiB in memory, and the rest in a temporary file that has no name. */
export class Spool {
  size = 0;
  #memory = Buffer.alloc(0);
  #file?: number;

  /** It throws if the file cannot be written. */
  append(bytes: Buffer): void {
    const start = bytes.subarray(0, Math.max(MOST_IN_MEMORY - this.size, 0));
    if (start.length > 0) this.#appendToMemory(start);
    if (start.length < bytes.length)
      writeFileSync((this.#file ??= openUnnamedFile()), bytes.subarray(start.length));
    this.size += bytes.length;
  }

  /** At most `limit` bytes, and at least one if `offset` is below `size`. */
  read(offset: number, limit: number): Buffer {
    const end = Math.min(offset + limit, this.size);
    if (offset < MOST_IN_MEMORY || offset >= end) return this.#memory.subarray(offset, end);
    const piece = Buffer.allocUnsafe(end - offset);
    return piece.subarray(0, readSync(this.#file!, piece, { position: offset - MOST_IN_MEMORY }));
  }

  discard(): void {
    if (this.#file !== undefined) closeSync(this.#file);
    this.#file = undefined;
    this.#memory = Buffer.alloc(0);
    this.size = 0;
  }

  #appendToMemory(bytes: Buffer): void {
    const needed = this.size + bytes.length;
    if (needed > this.#memory.length) {
      const capacity = Math.min(Math.max(needed, 2 * this.size), MOST_IN_MEMORY);
      this.#memory = Buffer.concat([this.#memory], capacity);
    }
    bytes.copy(this.#memory, this.size);
  }
}

function openUnnamedFile(): number {
  const path = join(tmpdir(), `threadmill-output-${randomUUID()}`);
  const descriptor = openSync(path, "wx+", 0o600);
  unlinkSync(path);
  return descriptor;
}
