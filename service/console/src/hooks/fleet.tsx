// The replicas' figures. They are read on every page, so that the charts have no gap.

import { createContext, type ReactNode, useContext, useState } from "react";
import { type Sample, withReading } from "../logic/history";
import { call } from "../server/api";
import type { Replica } from "../server/messages";
import { impatient } from "./session";
import { type Read, type Reading, useReading } from "./use_reading";

export interface Fleet {
  replicas: Replica[];
  history: Sample[];
  /** Why replicas other than the one that answered are missing. */
  refusal?: string;
}

interface Reply {
  replicas: Replica[];
  refusal?: { message: string };
}

function fleetReader(): Read<Fleet> {
  let history: Sample[] = [];
  return async (signal) => {
    const { replicas, refusal } = await call<Reply>("ListReplicas", {}, impatient(signal));
    history = withReading(history, replicas, Date.now() / 1000);
    return { replicas: history.at(-1)?.replicas ?? [], history, refusal: refusal?.message };
  };
}

const FleetContext = createContext<Reading<Fleet>>({});

export function FleetProvider({ children }: { children: ReactNode }) {
  const [read] = useState(fleetReader);
  return <FleetContext.Provider value={useReading(read, 1000)}>{children}</FleetContext.Provider>;
}

export const useFleet = (): Reading<Fleet> => useContext(FleetContext);
