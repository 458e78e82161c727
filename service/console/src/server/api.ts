// Calls to the server. Paths are relative, so that the console works under a proxy's prefix.

import { Refusal, Unreachable } from "./errors";
import type { Handler, TaskFilter, TaskPage } from "./messages";
import { storedToken } from "./token";

const MISDIRECTED = 421;
const MOST_MISDIRECTIONS = 50;

export const sleep = (milliseconds: number): Promise<void> =>
  new Promise((resolve) => setTimeout(resolve, milliseconds));

/** Awaits a step that uses the network, so that only such a step ever fails as `Unreachable`. */
export async function overNetwork<T>(step: Promise<T>): Promise<T> {
  try {
    return await step;
  } catch {
    throw new Unreachable();
  }
}

async function refusalIn(response: Response): Promise<Refusal> {
  const body = (await response.json().catch(() => null)) as Record<string, string> | null;
  return new Refusal(
    response.status,
    body?.reason ?? response.headers.get("Threadmill-Reason") ?? "",
    body?.detail ?? body?.message ?? `The server or its proxy answered ${response.status}.`,
  );
}

/** Like `fetch`, with the token. Any status but 2xx is thrown as a `Refusal`. */
export async function request(path: string, init: RequestInit = {}): Promise<Response> {
  const headers = new Headers(init.headers);
  const token = storedToken();
  if (token && !headers.has("Authorization")) headers.set("Authorization", `Bearer ${token}`);
  const response = await overNetwork(fetch(path, { ...init, headers }));
  if (!response.ok) throw await refusalIn(response);
  return response;
}

export async function call<Reply>(
  method: string,
  message: object,
  signal?: AbortSignal,
  headers: Record<string, string> = {},
): Promise<Reply> {
  const response = await request(`threadmill.v1.ExecutorService/${method}`, {
    method: "POST",
    headers: { "Content-Type": "application/json", ...headers },
    body: JSON.stringify(message),
    signal,
  });
  return JSON.parse(await overNetwork(response.text())) as Reply;
}

/** Calls one replica. Any other refuses, so it asks until a load balancer picks the right one. */
export async function callReplica(instance: string, method: string, message: object) {
  for (let tries = 0; tries < MOST_MISDIRECTIONS; ++tries) {
    try {
      return await call(method, message, undefined, { "Threadmill-Instance": instance });
    } catch (error) {
      if (!(error instanceof Refusal && error.status === MISDIRECTED)) throw error;
    }
  }
  throw new Error(
    `Only other replicas answer at this address, so nothing has changed. If ${instance} still runs, open its own address.`,
  );
}

export async function listHandlers(signal: AbortSignal): Promise<Handler[]> {
  return (await call<{ handlers: Handler[] }>("ListHandlers", {}, signal)).handlers;
}

interface Listing {
  filter: TaskFilter;
  pageSize: number;
  pageToken?: string;
  newestFirst?: boolean;
}

export const listTasks = (listing: Listing, signal: AbortSignal): Promise<TaskPage> =>
  call("ListTasks", { ...listing, omitLogs: true }, signal);

export const taskPath = (id: string): string => `v1/tasks/${encodeURIComponent(id)}`;
