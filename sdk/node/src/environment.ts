// A client's defaults, from the same variables and by the same rules as the command line.

import { closeSync, openSync, readSync } from "node:fs";

const LONGEST_SOCKET_PATH = 107;
const LARGEST_TOKEN_FILE = 4 << 20;
const LONGEST_TOKEN = 4096;
const MOST_TOKENS = 64;

/** The values of the command line's flags, by name, such as `tls-ca-file`. */
export type Flags = Record<string, string | boolean | undefined>;

/** A value, and the flag or variable that it came from. */
export interface Setting {
  origin: string;
  value: string;
}

/** The flag if it is given, or else the variable unless that is empty. */
export function settingOf(flags: Flags, flag: string, variable: string): Setting | undefined {
  if (flags[flag] !== undefined) return { origin: `--${flag}`, value: String(flags[flag]) };
  const value = process.env[variable];
  return value ? { origin: variable, value } : undefined;
}

/** $THREADMILL_ADDRESS or the default address, as a gRPC target. */
export const defaultAddress = (): string =>
  parseAddress({
    origin: "THREADMILL_ADDRESS",
    value: process.env.THREADMILL_ADDRESS || "127.0.0.1:50051",
  });

/** Gives `unix:PATH` or `HOST:PORT`. */
export function parseAddress({ origin, value }: Setting): string {
  const [, path] = /^unix:(?:\/\/)?(.+)$/.exec(value) ?? [];
  if (path && Buffer.byteLength(path) > LONGEST_SOCKET_PATH)
    throw new Error(`${origin} is too long; a socket's path holds ${LONGEST_SOCKET_PATH} bytes`);
  if (path) return `unix:${path}`;
  const [, host, port] = /^(\[[\da-f:.]+\]|[\w.-]*):(\d{1,5})$/.exec(value.toLowerCase()) ?? [];
  if (!port || Number(port) > 65535) {
    throw new Error(
      `${origin} is ${JSON.stringify(value)}; write HOST:PORT, such as 127.0.0.1:50051`,
    );
  }
  return `${host || "0.0.0.0"}:${port}`;
}

/** The first token in the file that $THREADMILL_TOKEN_FILE names, if it is set. */
export function defaultToken(): string | undefined {
  const value = process.env.THREADMILL_TOKEN_FILE;
  return value ? readToken({ origin: "THREADMILL_TOKEN_FILE", value }) : undefined;
}

/** The first token in the file that the setting names. */
export function readToken({ origin, value: path }: Setting): string {
  const invalid = (fault: string): Error =>
    new Error(`${origin} is ${JSON.stringify(path)}, which ${fault}`);
  let content: Buffer;
  try {
    content = readStart(path, LARGEST_TOKEN_FILE + 1);
  } catch (error) {
    throw invalid(`cannot be read: ${(error as Error).message}`);
  }
  if (content.length > LARGEST_TOKEN_FILE) throw invalid("is larger than 4 MiB");
  const tokens: string[] = [];
  for (const [index, line] of new TextDecoder().decode(content).split("\n").entries()) {
    const [token, extra] = line.match(/[^\t-\r ]+/g) ?? [];
    if (!token) continue;
    if (extra || token.length > LONGEST_TOKEN || /[^!-~]/.test(token)) {
      throw invalid(
        `has no token on line ${index + 1}; ` +
          `a token is up to ${LONGEST_TOKEN} printable ASCII characters, with no spaces`,
      );
    }
    tokens.push(token);
  }
  if (tokens.length === 0) throw invalid("is empty; make a token with: openssl rand -hex 32");
  if (tokens.length > MOST_TOKENS) throw invalid(`has more than ${MOST_TOKENS} tokens`);
  return tokens[0]!;
}

/** At most `limit` bytes, since the path may name a pipe or a device that never ends. */
function readStart(path: string, limit: number): Buffer {
  const buffer = Buffer.allocUnsafe(limit);
  const descriptor = openSync(path, "r");
  try {
    let size = 0;
    for (let count; (count = readSync(descriptor, buffer.subarray(size))) > 0;) size += count;
    return buffer.subarray(0, size);
  } finally {
    closeSync(descriptor);
  }
}
