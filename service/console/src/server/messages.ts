// The parts of the contract that the console reads, as JSON has them. A 64-bit number is a string,
// and so is a duration, such as "1.5s".

export interface Failure {
  reason: string;
  message: string;
}

export interface Progress {
  fraction: number;
  message: string;
}

export interface Attempt {
  number: number;
  startTime: string;
  endTime: string;
  instance: string;
  failure?: Failure;
}

export interface Children {
  total: number;
  succeeded: number;
  failed: number;
}

export interface Task {
  id: string;
  handler: string;
  pool: string;
  state: string;
  key: string;
  client: string;
  requestId: string;
  threadName: string;
  outputSize: string;
  attemptCount: number;
  attempts: Attempt[];
  createTime: string;
  dueTime?: string;
  startTime?: string;
  endTime?: string;
  failure?: Failure;
  progress?: Progress;
  rerunOf: string;
  wasRerun: boolean;
  parentId: string;
  children?: Children;
  request?: { payload: string; params: Record<string, string>; contentType: string };
}

export interface TaskFilter {
  ids?: string[];
  states?: string[];
  pool?: string;
  handler?: string;
  key?: string;
  client?: string;
  requestId?: string;
  parentId?: string;
  rerunOf?: string;
  failureReason?: string;
  createdAfter?: string;
  createdBefore?: string;
}

export interface TaskPage {
  tasks: Task[];
  nextPageToken: string;
}

export interface Worker {
  handler: string;
  pid: number;
  ready: boolean;
  startTime: string;
  completedTaskCount: string;
  residentSize: string;
  /** This and the rest are set for a remote worker. */
  name: string;
  host: string;
  version: string;
  slotCount: number;
  runningTaskCount: number;
}

/** The `maxSize` of a pool of remote workers that has no limit. */
export const NO_MAX_SIZE = 2 ** 31 - 1;

export interface Settings {
  coreSize: number;
  maxSize: number;
  queueCapacity: string;
  queueOrder: string;
  growth: string;
  rejection: string;
  paused: boolean;
  durable: boolean;
  adaptive: boolean;
  rate: number;
  maxRunning: number;
  maxQueueDelay?: string;
  perKey?: { maxRunning: number; maxQueued: string; rate: number };
}

export interface Admission {
  handler: string;
  verdict: string;
  reason: string;
  message: string;
}

export interface Pool {
  name: string;
  runState: string;
  poolSize: number;
  activeCount: number;
  limit: number;
  queueDepth: string;
  oldestQueuedAge: string;
  scheduledTaskCount: string;
  runningTaskCount: string;
  completedTaskCount: string;
  failedAttemptCount: string;
  refusedTaskCount: string;
  handlers: string[];
  workers: Worker[];
  admissions: Admission[];
  settings: Settings;
  journalId: string;
}

export interface TimeBucket {
  bound?: string;
  count: string;
}

export interface HandlerStats {
  name: string;
  pool: string;
  succeededTaskCount: string;
  failedTaskCount: string;
  runTimes: TimeBucket[];
  queueTimes: TimeBucket[];
}

export interface Journal {
  up: boolean;
  size: string;
  resultSize: string;
  resultSizeLimit: string;
  commitCount: string;
  errorCount: string;
  orphanedTaskCount: string;
}

export interface Replica {
  instance: string;
  version: string;
  host: string;
  startTime: string;
  reportTime: string;
  reportAge?: string;
  pools: Pool[];
  handlers: HandlerStats[];
  journal?: Journal;
}

export interface Stats {
  pools: Pick<Pool, "name">[];
  version: string;
  role: string;
  /** The named client whose token the console has. */
  client: string;
  showsLogs: boolean;
}

export interface Param {
  name: string;
  pattern: string;
  required: boolean;
  defaultValue: string;
}

export interface Handler {
  name: string;
  kind: string;
  app: string;
  description: string;
  contentType: string;
  inputSchema: string;
  params: Param[];
}

export interface Schedule {
  name: string;
  handler: string;
  when: string;
  nextTime?: string;
  lastTaskId: string;
  lastTime?: string;
}
