// What the flags of a remote worker mean.

import { chooseTls, type Tls, TLS_VARIABLES } from "../channel";
import { type Flags, parseAddress, type Setting, settingOf } from "../environment";

const MOST_PROCESSES = 1024;
export const MOST_SLOTS = 65_536;

export interface Options {
  /** FILE:NAME of the app or function, and then of the set-up function if there is one. */
  program: string[];
  /** The environment of the processes that run the user's code. */
  environment: NodeJS.ProcessEnv;
  addresses: string[];
  app: string;
  handler?: string;
  processes: number;
  concurrency?: number;
  tokenFile?: Setting;
  tls: Tls;
}

export function parseOptions(program: string[], flags: Flags): Options {
  const { connect, app, handler } = flags as Record<string, string | undefined>;
  if (!app) throw new Error("--connect needs --app, the name of a remote app of the server");
  const addresses = connect!
    .split(",")
    .map((value) => parseAddress({ origin: "--connect", value }));
  const concurrency = parseCount(flags, "concurrency", MOST_SLOTS);
  return {
    program,
    environment: {
      ...process.env,
      ...clientVariables(addresses[0]!, flags),
      THREADMILL_CONCURRENCY: concurrency?.toString(),
      THREADMILL_WORKER_TOKEN_FILE: undefined,
    },
    addresses,
    app,
    handler,
    processes: parseCount(flags, "processes", MOST_PROCESSES) ?? 1,
    concurrency,
    tokenFile: settingOf(flags, "token-file", "THREADMILL_WORKER_TOKEN_FILE"),
    tls: chooseTls(flags),
  };
}

function parseCount(flags: Flags, flag: string, most: number): number | undefined {
  if (flags[flag] === undefined) return undefined;
  const text = String(flags[flag]);
  if (/^[1-9]\d*$/.test(text) && Number(text) <= most) return Number(text);
  throw new Error(`--${flag} is ${JSON.stringify(text)}; write a whole number from 1 to ${most}`);
}

/** Unless the environment names a server, a task's client reaches the worker's in the same way. */
function clientVariables(address: string, flags: Flags): NodeJS.ProcessEnv {
  if (process.env.THREADMILL_ADDRESS) return {};
  const variables: NodeJS.ProcessEnv = { THREADMILL_ADDRESS: address };
  for (const [flag, variable] of Object.entries(TLS_VARIABLES))
    if (flags[flag] !== undefined) variables[variable] = String(flags[flag]);
  return variables;
}
