// The console's addresses, such as #/tasks/ID or #/tasks?state=failed.

export type Query = Record<string, string | undefined>;

export interface Address {
  section: string;
  /** A pool's name, or a task's id. */
  name: string;
  query: Query;
}

function decoded(text: string): string {
  try {
    return decodeURIComponent(text);
  } catch {
    return text; // It has a % that escapes nothing.
  }
}

export function parseAddress(hash: string): Address {
  const [, section = "", name = "", query = ""] =
    /^#?\/?([^/?]*)\/?([^?]*)\??(.*)/.exec(hash) ?? [];
  return { section, name: decoded(name), query: Object.fromEntries(new URLSearchParams(query)) };
}

/** It leaves out the parts of the query that are empty. */
export function address(section: string, query: Query = {}): string {
  const given = Object.entries(query).filter((entry): entry is [string, string] => !!entry[1]);
  return `#/${section}${given.length ? "?" : ""}${new URLSearchParams(given).toString()}`;
}

export const taskAddress = (id: string): string => `#/tasks/${encodeURIComponent(id)}`;
export const poolAddress = (name: string): string => `#/pools/${encodeURIComponent(name)}`;
