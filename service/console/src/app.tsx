// The frame around the pages, and which page the address names.

import { type ComponentType, Fragment, useEffect, useRef, useState } from "react";
import { Header } from "./header";
import { FleetProvider } from "./hooks/fleet";
import { readStats, SessionContext } from "./hooks/session";
import { navigate, useAddress } from "./hooks/use_address";
import { useReading } from "./hooks/use_reading";
import type { Address } from "./logic/address";
import { OverviewPage } from "./pages/overview/overview";
import { PoolPage, PoolsPage } from "./pages/pools/pools";
import { ReplicasPage } from "./pages/replicas";
import { SchedulesPage } from "./pages/schedules";
import { SignInPage } from "./pages/sign_in";
import { TaskPage } from "./pages/task/task";
import { TasksPage } from "./pages/tasks/tasks";
import { DraftsProvider } from "./pages/try/drafts";
import { TryPage } from "./pages/try/try";
import { needsToken } from "./server/errors";
import type { Stats } from "./server/messages";
import { forgetToken } from "./server/token";
import { Announcements } from "./widgets/announcements";
import { ErrorBoundary } from "./widgets/error_boundary";
import { Note } from "./widgets/text";

interface Section {
  name: string;
  title: string;
  Page: ComponentType<Address>;
  /** The page for one of its items. */
  Item?: ComponentType<Address>;
  isForNamedClients?: boolean;
}

const SECTIONS: Section[] = [
  { name: "overview", title: "Overview", Page: OverviewPage },
  { name: "pools", title: "Pools", Page: PoolsPage, Item: PoolPage },
  { name: "tasks", title: "Tasks", Page: TasksPage, Item: TaskPage, isForNamedClients: true },
  { name: "schedules", title: "Schedules", Page: SchedulesPage },
  { name: "replicas", title: "Replicas", Page: ReplicasPage },
  { name: "try", title: "Try", Page: TryPage, isForNamedClients: true },
];

const sectionsFor = (stats?: Stats): Section[] =>
  stats ? SECTIONS.filter((section) => !stats.client || section.isForNamedClients) : [];

function Page({ section, here }: { section?: Section; here: Address }) {
  const Shown = (here.name && section?.Item) || section?.Page;
  if (Shown) return <Shown {...here} />;
  return (
    <>
      <h1>No such page</h1>
      <Note>The console has no page at this address, or none for this token.</Note>
    </>
  );
}

function Console({ onTokenChanged }: { onTokenChanged: () => void }) {
  const here = useAddress();
  const { data, error } = useReading(readStats, 1000);
  const stats = needsToken(error) ? undefined : data;
  const sections = sectionsFor(stats);
  const section = here.section ? sections.find(({ name }) => name === here.section) : sections[0];
  const isSigningIn = needsToken(error) || here.section === "sign-in";
  const place = `${here.section}/${here.name}`;
  const title = isSigningIn ? "Sign in" : here.name || section?.title;

  const main = useRef<HTMLElement>(null);
  useEffect(() => {
    document.title = title ? `${title} · Threadmill` : "Threadmill";
  }, [title]);
  useEffect(() => {
    main.current?.focus({ preventScroll: true });
    scrollTo(0, 0);
  }, [place]);

  function onSignedIn(): void {
    if (here.section === "sign-in") navigate("#/");
    onTokenChanged();
  }
  function signOut(): void {
    forgetToken();
    onTokenChanged();
  }

  const Figures = stats && !stats.client ? FleetProvider : Fragment;
  return (
    <SessionContext.Provider value={stats}>
      <Header {...{ stats, error, sections, signOut }} current={section?.name} />
      <main ref={main} tabIndex={-1}>
        <DraftsProvider>
          <Figures>
            <ErrorBoundary key={place}>
              {isSigningIn ? (
                <SignInPage isNeeded={needsToken(error)} onSignedIn={onSignedIn} />
              ) : stats ? (
                <Page section={section} here={here} />
              ) : (
                <h1>Connecting…</h1>
              )}
            </ErrorBoundary>
          </Figures>
        </DraftsProvider>
        <Announcements />
      </main>
    </SessionContext.Provider>
  );
}

/** Each change of token makes the console anew, so that nothing of the last person's stays. */
export function App() {
  const [tokenNumber, setTokenNumber] = useState(0);
  return <Console key={tokenNumber} onTokenChanged={() => setTokenNumber(tokenNumber + 1)} />;
}
