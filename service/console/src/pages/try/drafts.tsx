// What has been typed on the Try page. It is kept above the pages, so that it outlasts a visit to
// another, until the tab is reloaded or the token changes.

import { createContext, type ReactNode, useContext, useState } from "react";
import type { Values } from "../../logic/schema_form";

export interface Draft {
  params: Record<string, string | undefined>;
  values: Values;
  /** Whether the payload is given whole, although the handler has a schema. */
  isRaw: boolean;
  text: string;
  file?: File;
  /** Of the last run. */
  taskId?: string;
}

const EMPTY: Draft = { params: {}, values: {}, isRaw: false, text: "" };

interface Drafts {
  /** The handler whose draft was last changed. */
  latest?: string;
  draftOf: (handler: string) => Draft;
  edit: (handler: string, change: Partial<Draft>) => void;
}

const DraftsContext = createContext<Drafts>({ draftOf: () => EMPTY, edit: () => {} });

export function DraftsProvider({ children }: { children: ReactNode }) {
  const [drafts, setDrafts] = useState(new Map<string, Draft>());
  const [latest, setLatest] = useState<string>();
  function edit(handler: string, change: Partial<Draft>): void {
    setDrafts((all) => new Map(all).set(handler, { ...(all.get(handler) ?? EMPTY), ...change }));
    setLatest(handler);
  }
  const draftOf = (handler: string): Draft => drafts.get(handler) ?? EMPTY;
  return (
    <DraftsContext.Provider value={{ latest, draftOf, edit }}>{children}</DraftsContext.Provider>
  );
}

export const useDrafts = (): Drafts => useContext(DraftsContext);
