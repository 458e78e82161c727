export interface Visit {
  /** What follows the page's name in the address: a pool's name, or a task's id. */
  name: string;
  query: Record<string, string>;
  /** It ends when the person leaves the page. */
  signal: AbortSignal;
}

/** It fills `root`. If it throws, the error is shown instead. */
export type Page = (root: HTMLElement, visit: Visit) => void | Promise<void>;
