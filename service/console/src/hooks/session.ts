// Who the person is to the server.

import { createContext, useContext } from "react";
import { call } from "../server/api";
import type { Stats } from "../server/messages";

const PATIENCE_MS = 10_000;

/** It ends with `signal`, or when a reply that should be quick is overdue. */
export const impatient = (signal: AbortSignal): AbortSignal =>
  AbortSignal.any([signal, AbortSignal.timeout(PATIENCE_MS)]);

export const readStats = (signal: AbortSignal): Promise<Stats> =>
  call("Stats", {}, impatient(signal));

export const SessionContext = createContext<Stats | undefined>(undefined);

export interface Session {
  isAdmin: boolean;
  maySubmit: boolean;
  /** A named client sees only its own tasks and handlers. */
  isNamedClient: boolean;
  seesLogs: boolean;
  poolNames: string[];
}

export function useSession(): Session {
  const stats = useContext(SessionContext);
  const isAdmin = stats?.role === "ROLE_ADMIN";
  return {
    isAdmin,
    maySubmit: isAdmin || stats?.role === "ROLE_CLIENT",
    isNamedClient: !!stats?.client,
    seesLogs: !stats?.client || stats.showsLogs,
    poolNames: stats?.pools.map(({ name }) => name) ?? [],
  };
}
