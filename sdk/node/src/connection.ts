// A channel to one replica, and its errors as ours.

import * as grpc from "@grpc/grpc-js";
import { openClient } from "./channel";
import { CallNotTaken, Disconnected, Refused } from "./errors";
import { PoolDirectory } from "./pools";
import type { ClientOptions, TaskOptions } from "./types";
import { METHODS } from "./wire";

/** The statuses that grpc-js gives a call whose connection failed. */
export const BROKEN = [
  grpc.status.UNAVAILABLE,
  grpc.status.UNKNOWN,
  grpc.status.CANCELLED,
  grpc.status.INTERNAL,
];

/**
 * How grpc-js reports a call that met a connection which the server was ending. HTTP/2 guarantees
 * that a refused stream was not processed. gRPC's own retries would miss a request above 1 MiB.
 * Early releases of Node 22 report the refusal as an internal error, hence `engines` is 22.17.
 */
const NOT_TAKEN = /Stream refused by server|NGHTTP2_REFUSED_STREAM|Failed to start HTTP\/2 stream/;

function describe(
  method: string,
): [string, (message: object) => Buffer, (bytes: Buffer) => object] {
  const { path, requestSerialize, responseDeserialize } = METHODS[method]!;
  return [path, requestSerialize, responseDeserialize];
}

export interface ConnectionOptions extends ClientOptions {
  /** Whether gRPC obeys proxy variables such as `https_proxy`. */
  mayUseProxy: boolean;
}

export class Connection {
  readonly pools = new PoolDirectory((signal) => this.call("Stats", {}, { signal }));
  readonly #client: grpc.Client;
  readonly #token?: string;
  #calls = 0;
  #isRetired = false;

  constructor(
    readonly address: string,
    { token, tls, mayUseProxy }: ConnectionOptions,
  ) {
    this.#token = token?.trim();
    this.#client = openClient(address, tls, {
      "grpc.enable_http_proxy": Number(mayUseProxy),
      "grpc.keepalive_time_ms": 15_000,
      "grpc.keepalive_timeout_ms": 30_000,
    });
  }

  call<Reply>(method: string, request: object, options: TaskOptions = {}): Promise<Reply> {
    return new Promise((resolve, reject) => {
      const headers = this.#headers(options);
      const call = this.#client.makeUnaryRequest(
        ...describe(method),
        request,
        headers,
        (error, reply) => (error ? reject(this.explain(error)) : resolve(reply as Reply)),
      );
      this.#track(call, options.signal);
    });
  }

  /** For a method that answers with a stream. It serves as well for one that takes one message. */
  open(method: string, options: TaskOptions): grpc.ClientDuplexStream<object, object> {
    const call = this.#client.makeBidiStreamRequest(...describe(method), this.#headers(options));
    call.on("error", () => undefined); // Its reader gets that.
    this.#track(call, options.signal);
    return call;
  }

  /** It closes once its calls have ended. */
  retire(): void {
    this.#isRetired = true;
    if (this.#calls === 0) this.#client.close();
  }

  explain(error: unknown): Error {
    const { code, details, metadata } = error as Partial<grpc.ServiceError>;
    if (code === undefined || details === undefined) return error as Error;
    const trailer = (name: string): string => String(metadata?.get(name)[0] ?? "");
    if (trailer("threadmill-reason"))
      return new Refused(trailer("threadmill-reason"), details, trailer("threadmill-task-id"));
    if (!BROKEN.includes(code)) return new Refused(grpc.status[code], details);
    if (NOT_TAKEN.test(details))
      return new CallNotTaken("UNREACHABLE", `${this.address}: ${details}`);
    // Of the rest, only these words say that nothing was sent.
    const reason = details.includes("No connection established")
      ? "UNREACHABLE"
      : "CONNECTION_LOST";
    return new Disconnected(reason, `${this.address}: ${details}`);
  }

  #headers({ traceparent }: TaskOptions): grpc.Metadata {
    if (this.#isRetired) throw new Disconnected("UNREACHABLE", `${this.address} is going away`);
    const headers = new grpc.Metadata();
    if (this.#token) headers.set("authorization", `Bearer ${this.#token}`);
    if (traceparent) headers.set("traceparent", traceparent);
    return headers;
  }

  #track(
    call: grpc.ClientUnaryCall | grpc.ClientDuplexStream<object, object>,
    signal?: AbortSignal,
  ): void {
    const cancel = (): void => call.cancel();
    ++this.#calls;
    signal?.addEventListener("abort", cancel);
    call.on("status", () => {
      signal?.removeEventListener("abort", cancel);
      if (--this.#calls === 0 && this.#isRetired) this.#client.close();
    });
    if (signal?.aborted) cancel();
  }
}
