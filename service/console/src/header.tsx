// The bar above every page, and a banner that stays in view while the page cannot be trusted.

import { address } from "./logic/address";
import { word } from "./logic/format";
import { explain, needsToken } from "./server/errors";
import type { Stats } from "./server/messages";
import { storedRole, storedToken } from "./server/token";

interface HeaderProps {
  stats?: Stats;
  /** Why the latest reading of `stats` failed. */
  error: unknown;
  sections: { name: string; title: string }[];
  current?: string;
  signOut: () => void;
}

function warningOf({ stats, error }: HeaderProps): string | undefined {
  if (error !== undefined && !needsToken(error))
    return `${explain(error)} What you see may be out of date. Trying again…`;
  // A server that needs a token only for changes goes on answering one that it has revoked.
  if (stats && storedRole() === "ROLE_ADMIN" && stats.role !== "ROLE_ADMIN")
    return "The server no longer accepts your token as an admin's. Sign out, and sign in again.";
  return undefined;
}

export function Header(props: HeaderProps) {
  const { stats, sections, current, signOut } = props;
  const warning = warningOf(props);
  const links = sections.filter(({ name }) => name !== "try" || stats?.role !== "ROLE_VIEWER");
  return (
    <>
      <header>
        <div className="bar">
          <strong>Threadmill</strong>
          <nav aria-label="Pages">
            {links.map(({ name, title }) => (
              <a key={name} href={address(name)} aria-current={name === current && "page"}>
                {title}
              </a>
            ))}
          </nav>
          {stats && (
            <small>
              {stats.version}, as {stats.client || word(stats.role, "ROLE_")}
            </small>
          )}
          {stats && storedToken() && <button onClick={signOut}>Sign out</button>}
          {stats && !storedToken() && stats.role !== "ROLE_ADMIN" && (
            <a href="#/sign-in">Sign in</a>
          )}
        </div>
      </header>
      <div className="banner" role="alert">
        {warning && <p>{warning}</p>}
      </div>
    </>
  );
}
