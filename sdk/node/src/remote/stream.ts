// One Work stream, on a connection of its own.

import * as grpc from "@grpc/grpc-js";
import { hostOf, openClient } from "../channel";
import { readToken } from "../environment";
import type { Endpoint } from "./endpoints";
import { type Hello, timerDelay, WORK, type WorkRequest, type WorkResponse } from "./messages";
import type { Options } from "./options";

const WELCOME_WAIT_MS = 10_000;
/** How long logs and progress are gathered, which keeps a worker below the server's message rate. */
const GATHER_MS = 40;

export interface StreamListener {
  onResponse(response: WorkResponse): void;
  /** The next message to send, if there is one. */
  takeRequest(): WorkRequest | undefined;
  /** Whether `takeRequest` has left something for another message. */
  hasMore(): boolean;
}

export type StreamEnd = Pick<grpc.StatusObject, "code" | "details">;

/** It has one message in flight at a time, so news gathers while the connection is congested. */
export class Stream {
  readonly ended: Promise<StreamEnd>;
  /** In milliseconds. Set by the Welcome. */
  lease?: number;
  readonly #client: grpc.Client;
  readonly #call: grpc.ClientDuplexStream<WorkRequest, WorkResponse>;
  #onEnd!: (end: StreamEnd) => void;
  #silence: NodeJS.Timeout;
  #heartbeats?: NodeJS.Timeout;
  #gathering?: NodeJS.Timeout;
  #isHeartbeatDue = false;
  #areReportsDue = false;
  #isBusy = false; // A write is in flight, or about to be.
  #isLeaving = false;
  #isClosed = false;

  /** It reads the token and TLS files, and throws if it cannot. */
  constructor(
    endpoint: Endpoint,
    { tokenFile, tls }: Options,
    hello: Hello,
    lastLease: number,
    private readonly listener: StreamListener,
  ) {
    const headers = new grpc.Metadata();
    if (tokenFile) headers.set("authorization", `Bearer ${readToken(tokenFile)}`);
    const namedTls = tls && { ...tls, serverName: tls.serverName || hostOf(endpoint.address) };
    this.#client = openClient(endpoint.target, namedTls, { "grpc.enable_http_proxy": 0 });
    this.ended = new Promise((resolve) => (this.#onEnd = resolve));
    const { path, requestSerialize, responseDeserialize } = WORK;
    this.#call = this.#client.makeBidiStreamRequest(
      path,
      requestSerialize,
      responseDeserialize,
      headers,
    ) as grpc.ClientDuplexStream<WorkRequest, WorkResponse>;
    this.#call.on("error", () => undefined); // The status says the same.
    this.#call.on("status", ({ code, details }: StreamEnd) => this.close(details, code));
    this.#call.on("data", (response: WorkResponse) => this.#receive(response));
    this.#call.write({ hello });
    this.#silence = this.#closeAfter(Math.min(WELCOME_WAIT_MS, lastLease / 2));
  }

  get isWelcomed(): boolean {
    return this.lease !== undefined && !this.#isClosed;
  }

  /** Says that the listener has something to send. */
  wake(isUrgent: boolean): void {
    if (!isUrgent) {
      this.#gathering ??= setTimeout(() => this.wake(true), GATHER_MS);
      return;
    }
    clearTimeout(this.#gathering);
    this.#gathering = undefined;
    this.#areReportsDue = true;
    this.#writeSoon();
  }

  /** Half-closes, after what the listener still has to send. The server then ends the stream. */
  leave(): void {
    this.#isLeaving = true;
    if (this.isWelcomed) this.wake(true);
    else this.#call.end();
  }

  /** Nothing reaches the listener after this. */
  close(details: string, code = grpc.status.UNAVAILABLE): void {
    if (this.#isClosed) return;
    this.#isClosed = true;
    for (const timer of [this.#silence, this.#heartbeats, this.#gathering]) clearTimeout(timer);
    this.#call.cancel();
    this.#client.close();
    this.#onEnd({ code, details });
  }

  #receive(response: WorkResponse): void {
    if (this.#isClosed) return;
    if (this.lease === undefined) {
      const lease = response.welcome?.lease;
      if (!lease) return this.close("the first message has no Welcome");
      this.#begin(Number(lease.seconds) * 1000 + lease.nanos / 1e6);
    }
    this.#silence.refresh();
    this.listener.onResponse(response);
  }

  #begin(lease: number): void {
    this.lease = lease;
    clearTimeout(this.#silence);
    this.#silence = this.#closeAfter(lease / 2);
    const beat = (): void => {
      this.#isHeartbeatDue = true;
      this.#writeSoon();
    };
    this.#heartbeats = setInterval(beat, timerDelay(lease / 6));
    this.wake(true);
  }

  #closeAfter(delay: number): NodeJS.Timeout {
    return setTimeout(() => this.close(`no answer for ${delay / 1000} s`), timerDelay(delay));
  }

  #writeSoon(): void {
    if (this.#isBusy) return;
    this.#isBusy = true;
    setImmediate(() => this.#write());
  }

  #write(): void {
    this.#isBusy = false;
    if (!this.isWelcomed || this.#call.writableEnded) return;
    const request = this.#nextRequest();
    if (request) {
      this.#isBusy = true;
      this.#call.write(request, () => setImmediate(() => this.#write()));
    } else if (this.#isLeaving) {
      this.#call.end();
    }
  }

  #nextRequest(): WorkRequest | undefined {
    if (this.#isHeartbeatDue) {
      this.#isHeartbeatDue = false;
      return {};
    }
    if (!this.#areReportsDue) return undefined;
    const request = this.listener.takeRequest();
    this.#areReportsDue = this.listener.hasMore();
    return request;
  }
}
