import { useMemo, useSyncExternalStore } from "react";
import { type Address, parseAddress } from "../logic/address";

function subscribe(onChange: () => void): () => void {
  addEventListener("hashchange", onChange);
  return () => removeEventListener("hashchange", onChange);
}

/** The page's address. It is a new object each time that the address changes, and only then. */
export function useAddress(): Address {
  const hash = useSyncExternalStore(subscribe, () => location.hash);
  return useMemo(() => parseAddress(hash), [hash]);
}

export function navigate(to: string): void {
  location.hash = to;
}
