// Calls to the server. Paths are relative, so that the console works under a proxy's prefix.

import type { Handler } from "./messages";

const TOKEN_KEY = "threadmill-token";

export class Refusal extends Error {
  constructor(
    readonly status: number,
    readonly reason: string,
    message: string,
  ) {
    super(message);
  }
}

export const hasToken = (): boolean => sessionStorage.getItem(TOKEN_KEY) !== null;

export function setToken(token: string | null): void {
  if (token === null) sessionStorage.removeItem(TOKEN_KEY);
  else sessionStorage.setItem(TOKEN_KEY, token);
}

/** Like `fetch`, with the token; any status but 2xx is thrown as a `Refusal`. */
export async function request(path: string, init: RequestInit = {}): Promise<Response> {
  const headers = new Headers(init.headers);
  if (hasToken()) headers.set("Authorization", `Bearer ${sessionStorage.getItem(TOKEN_KEY) ?? ""}`);
  const response = await fetch(path, { ...init, headers });
  if (response.ok) return response;
  const body = (await response.json().catch(() => ({}))) as Record<string, string | undefined>;
  const reason = body.reason ?? response.headers.get("Threadmill-Reason") ?? "";
  throw new Refusal(
    response.status,
    reason,
    body.detail ?? body.message ?? `status ${response.status}`,
  );
}

export async function call<Reply>(
  method: string,
  message: object,
  signal?: AbortSignal,
): Promise<Reply> {
  const response = await request(`threadmill.v1.ExecutorService/${method}`, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(message),
    signal,
  });
  return (await response.json()) as Reply;
}

export async function listHandlers(signal: AbortSignal): Promise<Handler[]> {
  return (await call<{ handlers: Handler[] }>("ListHandlers", {}, signal)).handlers;
}

export const taskPath = (id: string): string => `v1/tasks/${encodeURIComponent(id)}`;

export function explain(error: unknown): string {
  if (error instanceof Refusal)
    return error.reason ? `${error.message} (${error.reason})` : error.message;
  return "The server cannot be reached.";
}

export const sleep = (milliseconds: number): Promise<void> =>
  new Promise((resolve) => setTimeout(resolve, milliseconds));
