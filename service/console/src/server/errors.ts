// The ways in which a call fails, and how each is told to a person.

/** The server, or a proxy in front of it, answered with an error. */
export class Refusal extends Error {
  constructor(
    readonly status: number,
    readonly reason: string,
    message: string,
  ) {
    super(message);
  }
}

/** No whole answer came. */
export class Unreachable extends Error {
  constructor() {
    super("The server cannot be reached.");
  }
}

export const needsToken = (error: unknown): boolean =>
  error instanceof Refusal && error.status === 401;

/** Whether the same call may work later. */
export const mayPass = (error: unknown): boolean =>
  error instanceof Unreachable ||
  (error instanceof Refusal && (error.status >= 500 || error.status === 429));

export function explain(error: unknown): string {
  if (error instanceof Refusal && error.reason) return `${error.message} (${error.reason})`;
  return error instanceof Error ? error.message : String(error);
}
