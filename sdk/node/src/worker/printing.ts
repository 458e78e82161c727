// Keeps what a task prints in that task's log, though other tasks run beside it or after it.

import { AsyncLocalStorage } from "node:async_hooks";
import { StringDecoder } from "node:string_decoder";

/** How long a line without a newline waits for its rest, before it is logged as it is. */
const UNFINISHED_LINE_MS = 100;
const LONGEST_UNFINISHED_LINE = 4096;

/** Where a print goes. `toStream` writes it to the real standard output or error. */
export interface Printer {
  print(bytes: Uint8Array, toStream: () => void): void;
}

/** The printer of the task or batch on whose behalf the current code runs. */
export const currentPrinter = new AsyncLocalStorage<Printer>();

export function redirect(stream: NodeJS.WriteStream): void {
  // Node would queue what a full pipe does not take, and write it during a later task.
  (stream as { _handle?: { setBlocking(on: boolean): void } })._handle?.setBlocking(true);
  const write = stream.write.bind(stream) as (...all: unknown[]) => boolean;
  stream.write = (data: string | Uint8Array, ...rest: unknown[]): boolean => {
    const printer = currentPrinter.getStore();
    if (!printer) return write(data, ...rest);
    const encoding = typeof rest[0] === "string" ? (rest[0] as BufferEncoding) : undefined;
    const bytes = typeof data === "string" ? Buffer.from(data, encoding) : data;
    printer.print(bytes, () => write(bytes));
    const done = rest.at(-1);
    if (typeof done === "function") process.nextTick(done);
    return true;
  };
}

/** Gathers prints into lines, since the server ends each `log` of the protocol with a newline. */
export class LineBuffer {
  readonly #decoder = new StringDecoder();
  #unfinished = "";
  #timer?: NodeJS.Timeout;

  constructor(private readonly emit: (lines: string) => void) {}

  write(bytes: Uint8Array): void {
    const text = this.#unfinished + this.#decoder.write(bytes);
    const end = text.lastIndexOf("\n") + 1;
    this.#unfinished = text.slice(end);
    if (end > 0) {
      this.#stopTimer();
      this.emit(text.slice(0, end));
    }
    if (this.#unfinished.length > LONGEST_UNFINISHED_LINE) this.flush();
    if (this.#unfinished) this.#timer ??= setTimeout(() => this.flush(), UNFINISHED_LINE_MS);
  }

  flush(): void {
    this.#stopTimer();
    if (this.#unfinished) this.emit(this.#unfinished);
    this.#unfinished = "";
  }

  #stopTimer(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
  }
}
