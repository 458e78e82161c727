// What the client takes and gives. Durations are in milliseconds.

export type Payload = Uint8Array | string;
/** A readable stream is an async iterable. */
export type Source = Payload | AsyncIterable<Payload>;

export interface ClientOptions {
  /** By default, the first token in the file that $THREADMILL_TOKEN_FILE names. */
  token?: string;
  /**
   * Paths of PEM files. With no `caFile`, Node's authorities are trusted. By default, what
   * $THREADMILL_TLS and the $THREADMILL_TLS_* variables say.
   */
  tls?: { caFile?: string; certFile?: string; keyFile?: string; serverName?: string };
  /** How long a call rides out a server that is away; 60,000 by default. */
  patience?: number;
  /** With false, a full pool is a `Refused` and not a wait. */
  waitForRoom?: boolean;
}

export interface CallOptions {
  signal?: AbortSignal;
}

export interface DeadlineOptions extends CallOptions {
  /** How long from now the call may wait, before it throws `DeadlineExceeded`. */
  deadline?: number;
}

/** The options that a task of a fork can have. */
export interface ChildOptions {
  params?: Record<string, string>;
  contentType?: string;
  key?: string;
  priority?: number;
  timeout?: number;
  queueTimeout?: number;
  delay?: number;
}

/** The fields of `SubmitRequest`, and the caller's trace. */
export interface TaskOptions extends ChildOptions, CallOptions {
  requestId?: string;
  traceparent?: string;
}

/** A task matches if it meets every field. */
export interface TaskFilter {
  pool?: string;
  handler?: string;
  /** In lower case, as in `Task`. */
  states?: string[];
  key?: string;
  requestId?: string;
  failureReason?: string;
  parentId?: string;
  client?: string;
}

/** The children of a fork, without its `then`. */
export interface Children {
  total: number;
  succeeded: number;
  /** Those that ended in any other state. */
  failed: number;
}

export interface Progress {
  /** From 0 to 1. */
  fraction: number;
  message: string;
}

export interface Task {
  id: string;
  handler: string;
  pool: string;
  /** In lower case, as in "timed_out". */
  state: string;
  failure?: { reason: string; message: string; code: number };
  /** What the latest attempt last reported, if it has. */
  progress?: Progress;
  attemptCount: number;
  requestId: string;
  key: string;
  /** The task whose fork made this one, or empty. */
  parentId: string;
  /** Set once the task has forked. */
  children?: Children;
  /** The named client whose task it is, or empty. */
  client: string;
  createTime: Date;
  endTime?: Date;
  log: Buffer;
}

/** At offset 0 the output starts again, as after a retry. */
export type TaskEvent =
  | { kind: "task"; task: Task }
  | { kind: "output"; offset: number; data: Buffer }
  | { kind: "log"; data: Buffer }
  | ({ kind: "progress" } & Progress);

export interface Pool {
  name: string;
  /** In lower case, as in "running". */
  runState: string;
  handlers: string[];
  poolSize: number;
  largestPoolSize: number;
  activeCount: number;
  runningTaskCount: number;
  queueDepth: number;
  scheduledTaskCount: number;
  completedTaskCount: number;
  rejectedTaskCount: number;
  /** Of a local pool whose server has a `data_dir`. Otherwise it is empty. */
  journalId: string;
  /** A `queueCapacity` of -1 is unbounded. */
  settings: {
    coreSize: number;
    maxSize: number;
    queueCapacity: number;
    growth: string;
    paused: boolean;
    durable: boolean;
  };
}
