// Which pool each handler is in, on one replica.

import { CallNotTaken, Disconnected } from "./errors";
import { unlessAborted } from "./signals";
import type { Pool } from "./types";
import { poolsOf } from "./wire";

/** Callers share one Stats call, which is cancelled when the last of them stops waiting. */
export class PoolDirectory {
  #reading?: { pools: Promise<Pool[]>; cancel: AbortController; waiters: number };
  #pools: Pool[] = [];

  constructor(private readonly stats: (signal: AbortSignal) => Promise<{ pools: Pool[] }>) {}

  /** It asks the server again about an unknown handler, which a reload may have added. */
  async find(handler: string, signal?: AbortSignal): Promise<Pool | undefined> {
    const hasHandler = (pool: Pool): boolean => pool.handlers.includes(handler || "default");
    return this.#pools.find(hasHandler) ?? (await this.#refresh(signal)).find(hasHandler);
  }

  async #refresh(signal?: AbortSignal): Promise<Pool[]> {
    if (!this.#reading) {
      const cancel = new AbortController();
      this.#reading = { pools: this.#read(cancel.signal), cancel, waiters: 0 };
    }
    const reading = this.#reading;
    ++reading.waiters;
    try {
      return await unlessAborted(reading.pools, signal);
    } finally {
      if (--reading.waiters === 0) {
        reading.cancel.abort();
        this.#reading = undefined;
      }
    }
  }

  async #read(signal: AbortSignal): Promise<Pool[]> {
    try {
      return (this.#pools = Object.values(poolsOf(await this.stats(signal))));
    } catch (error) {
      // However the connection broke, the caller's own request has not been sent.
      if (!(error instanceof Disconnected) || error instanceof CallNotTaken) throw error;
      throw new Disconnected("UNREACHABLE", error.message.replace(/ \(\w+\)$/, ""));
    }
  }
}
