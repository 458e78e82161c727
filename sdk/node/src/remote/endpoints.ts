// Where a worker dials.

import { lookup } from "node:dns/promises";
import { hostOf } from "../channel";

export interface Endpoint {
  /** As the user wrote it, with the name that TLS checks. */
  address: string;
  /** For gRPC, with the name resolved. */
  target: string;
}

async function resolve(address: string): Promise<Endpoint[]> {
  if (address.startsWith("unix:")) return [{ address, target: address }];
  const port = address.split(":").at(-1)!;
  const host = hostOf(address);
  // A server that is told to listen on localhost takes only 127.0.0.1.
  const found = await lookup(host, { all: true, family: host === "localhost" ? 4 : 0 });
  return found.map(({ address: ip, family }) => ({
    address,
    target: family === 6 ? `ipv6:[${ip}]:${port}` : `ipv4:${ip}:${port}`,
  }));
}

/** Every IP address of every name, in a random order, so that workers spread over replicas. */
export async function findEndpoints(
  addresses: string[],
  onError: (address: string, cause: string) => void,
): Promise<Endpoint[]> {
  const found = await Promise.all(
    addresses.map((address) =>
      resolve(address).catch((error: Error) => {
        onError(address, `cannot resolve ${address}: ${error.message}`);
        return [];
      }),
    ),
  );
  return found
    .flat()
    .map((endpoint) => ({ endpoint, rank: Math.random() }))
    .sort((a, b) => a.rank - b.rank)
    .map(({ endpoint }) => endpoint);
}
