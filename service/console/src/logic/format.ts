// Numbers, times and names as people read them.

/** "TASK_STATE_TIMED_OUT" with the prefix "TASK_STATE_" is "timed out". */
export const word = (value: string, prefix: string): string =>
  value.slice(prefix.length).toLowerCase().replaceAll("_", " ");

export const count = (value: number | string): string =>
  Number(value).toLocaleString("en-US", { maximumFractionDigits: Number(value) < 10 ? 1 : 0 });

export const plural = (value: number | string, noun: string): string =>
  `${count(value)} ${noun}${Number(value) === 1 ? "" : "s"}`;

/** In a unit that is long enough for a slow rate not to read as 0. */
export function rate(perSecond: number): string {
  if (perSecond === 0) return "0";
  if (perSecond >= 1) return `${count(perSecond)}/s`;
  if (perSecond >= 1 / 60) return `${count(perSecond * 60)}/min`;
  return perSecond >= 1 / 3600 ? `${count(perSecond * 3600)}/h` : `${count(perSecond * 86400)}/day`;
}

export function duration(seconds: number): string {
  if (seconds < 1) return `${count(seconds * 1000)} ms`;
  if (seconds < 120) return `${count(seconds)} s`;
  return seconds < 7200 ? `${count(seconds / 60)} min` : `${count(seconds / 3600)} h`;
}

export function size(bytes: number | string): string {
  const power = Math.min(Math.floor(Math.log2(Math.max(Number(bytes), 1)) / 10), 3);
  return `${count(Number(bytes) / 1024 ** power)} ${["B", "KiB", "MiB", "GiB"][power] ?? ""}`;
}

const TIME = new Intl.DateTimeFormat(undefined, {
  year: "numeric",
  month: "short",
  day: "numeric",
  hour: "2-digit",
  minute: "2-digit",
  second: "2-digit",
  hourCycle: "h23",
  timeZoneName: "short",
});

/** In the browser's zone, which it names. What is no time stays as it is. */
export const time = (stamp: string): string =>
  Number.isNaN(Date.parse(stamp)) ? stamp : TIME.format(new Date(stamp));

export const secondsBetween = (start: string, end: string): number =>
  Math.max(Date.parse(end) - Date.parse(start), 0) / 1000;
