// The supervisor's standard error.

/** While this many bytes wait for a slow reader, further ones are dropped. */
const MOST_UNWRITTEN = 1 << 20;

export function echo(bytes: Uint8Array | string): void {
  if (process.stderr.writableLength < MOST_UNWRITTEN) process.stderr.write(bytes);
}

export const say = (message: string): void => echo(`threadmill-worker: ${message}\n`);
