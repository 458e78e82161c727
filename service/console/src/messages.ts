// The parts of the contract that the console reads, as JSON has them. 64-bit numbers are strings.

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

export interface Task {
  id: string;
  handler: string;
  pool: string;
  state: string;
  key: string;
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
  request?: { payload: string; params: Record<string, string> };
}

export interface Worker {
  handler: string;
  pid: number;
  ready: boolean;
  startTime: string;
  completedTaskCount: string;
  residentSize: string;
  /** These are set for a remote worker. */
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
  rejectedTaskCount: string;
  handlers: string[];
  workers: Worker[];
  admissions: Admission[];
  settings: Settings;
  journalId: string;
}

export interface Stats {
  pools: Pool[];
  instance: string;
  version: string;
  role: string;
}
export interface Param {
  name: string;
  pattern: string;
  required: boolean;
  defaultValue: string;
}
export interface Handler {
  name: string;
  pool: string;
  kind: string;
  contentType: string;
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
