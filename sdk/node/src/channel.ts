// A gRPC channel, and its TLS from the same flags and variables as the command line.

import { X509Certificate } from "node:crypto";
import { readFileSync } from "node:fs";
import { isIP } from "node:net";
import { checkServerIdentity } from "node:tls";
import * as grpc from "@grpc/grpc-js";
import { type Flags, type Setting, settingOf } from "./environment";
import type { ClientOptions } from "./types";

export type Tls = ClientOptions["tls"];

/** The variable that stands for each flag. */
export const TLS_VARIABLES = {
  tls: "THREADMILL_TLS",
  "tls-ca-file": "THREADMILL_TLS_CA_FILE",
  "tls-cert-file": "THREADMILL_TLS_CERT_FILE",
  "tls-key-file": "THREADMILL_TLS_KEY_FILE",
  "tls-server-name": "THREADMILL_TLS_SERVER_NAME",
};

/** Undefined means no TLS. A flag overrides its variable, and each setting implies TLS. */
export function chooseTls(flags: Flags = {}): Tls {
  const choose = (flag: keyof typeof TLS_VARIABLES): Setting | undefined =>
    settingOf(flags, flag, TLS_VARIABLES[flag]);
  const [certificate, key] = [choose("tls-cert-file"), choose("tls-key-file")];
  if (!certificate !== !key) {
    const given = (certificate ?? key)!.origin;
    throw new Error(`${given} is set alone; a client certificate needs a cert file and a key file`);
  }
  const tls = {
    caFile: choose("tls-ca-file")?.value,
    certFile: certificate?.value,
    keyFile: key?.value,
    serverName: choose("tls-server-name")?.value,
  };
  const isUsed = isTrue(choose("tls")) || Object.values(tls).some((value) => value !== undefined);
  return isUsed ? tls : undefined;
}

function isTrue(setting?: Setting): boolean {
  if (!setting || /^(false|f|no|n|0)$/i.test(setting.value)) return false;
  if (/^(true|t|yes|y|1)$/i.test(setting.value)) return true;
  throw new Error(
    `${setting.origin} is ${JSON.stringify(setting.value)}; it must be true or false`,
  );
}

/** The host of `HOST:PORT`, without the brackets of an IPv6 address. */
export const hostOf = (address: string): string =>
  address.startsWith("unix:") ? "localhost" : address.replace(/^\[|\]?:\d+$/g, "");

/** A gRPC client on a connection of its own. It reads the TLS files as they are now. */
export function openClient(target: string, tls: Tls, options: grpc.ChannelOptions): grpc.Client {
  const shared = {
    "grpc.max_receive_message_length": -1,
    "grpc.use_local_subchannel_pool": 1, // A new channel may so reach another replica.
    "grpc.enable_retries": 0,
    ...options,
  };
  if (!tls) return new grpc.Client(target, grpc.credentials.createInsecure(), shared);
  const name = tls.serverName || hostOf(target);
  // grpc-js sends the name as TLS's server name, where new releases of Node refuse an IP address.
  const sentName = isIP(name) ? "threadmill.invalid" : tls.serverName;
  const verification: grpc.VerifyOptions = isIP(name)
    ? { checkServerIdentity: (_, certificate) => checkServerIdentity(name, certificate) }
    : {};
  return new grpc.Client(target, credentialsOf(tls, verification), {
    ...shared,
    ...(sentName && { "grpc.ssl_target_name_override": sentName }),
  });
}

function credentialsOf(
  { caFile, keyFile, certFile }: NonNullable<Tls>,
  verification: grpc.VerifyOptions,
): grpc.ChannelCredentials {
  const read = (path?: string): Buffer | null => (path ? readFileSync(path) : null);
  try {
    const authorities = read(caFile);
    if (authorities) new X509Certificate(authorities); // Node would take any file, and trust nobody.
    return grpc.credentials.createSsl(authorities, read(keyFile), read(certFile), verification);
  } catch (cause) {
    const files = [caFile, certFile, keyFile].filter(Boolean).join(", ");
    throw new Error(`cannot use the TLS files ${files}: ${(cause as Error).message}`, { cause });
  }
}
