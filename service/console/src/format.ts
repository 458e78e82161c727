// Numbers, times and names as people read them.

/** "TASK_STATE_TIMED_OUT" with the prefix "TASK_STATE_" is "timed out". */
export const word = (value: string, prefix: string): string =>
  value.slice(prefix.length).toLowerCase().replaceAll("_", " ");

export const count = (value: number | string): string =>
  Number(value).toLocaleString("en-US", { maximumFractionDigits: Number(value) < 10 ? 1 : 0 });

export const plural = (value: number | string, noun: string): string =>
  `${count(value)} ${noun}${Number(value) === 1 ? "" : "s"}`;

export function duration(seconds: number): string {
  if (seconds < 1) return `${count(seconds * 1000)} ms`;
  if (seconds < 120) return `${count(seconds)} s`;
  return seconds < 7200 ? `${count(seconds / 60)} min` : `${count(seconds / 3600)} h`;
}

export function size(bytes: number | string): string {
  const power = Math.min(Math.floor(Math.log2(Math.max(Number(bytes), 1)) / 10), 3);
  return `${count(Number(bytes) / 1024 ** power)} ${["B", "KiB", "MiB", "GiB"][power] ?? ""}`;
}

export const time = (stamp: string): string =>
  new Date(stamp).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" });

export const between = (start: string, end: string): string =>
  duration(Math.max(Date.parse(end) - Date.parse(start), 0) / 1000);
