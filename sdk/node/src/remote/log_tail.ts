// The end of an attempt's log, of which any part may have to be sent again.

const MOST_KEPT = 64 << 10;
const EMPTY = Buffer.alloc(0);

const tailOf = (...pieces: Buffer[]): Buffer =>
  Buffer.concat(pieces.map((piece) => piece.subarray(-MOST_KEPT))).subarray(-MOST_KEPT);

/** Keeps the last 64 KiB that were sent, and the last 64 KiB that were not. */
export class LogTail {
  #sent: Buffer = EMPTY;
  #unsent: Buffer = EMPTY;

  /** `offset` is the length of the task's log, as the server counts it. */
  constructor(private offset: number) {}

  append(bytes: Buffer): void {
    this.#unsent = tailOf(this.#unsent, bytes);
  }

  /** Gives what is unsent, and counts it as sent. */
  take(): Buffer | undefined {
    const bytes = this.#unsent;
    if (bytes.length === 0) return undefined;
    this.#unsent = EMPTY;
    this.#sent = tailOf(this.#sent, bytes);
    this.offset += bytes.length;
    return bytes;
  }

  /** What was sent past `offset` becomes unsent again. */
  rewind(offset: number): void {
    const received = Math.max(this.#sent.length - (this.offset - offset), 0);
    this.#unsent = tailOf(this.#sent.subarray(received), this.#unsent);
    this.#sent = this.#sent.subarray(0, received);
    this.offset = offset;
  }
}
