// A line chart of the last minutes.

import { duration } from "../logic/format";
import { HISTORY_SECONDS } from "../logic/history";

export interface Series {
  name: string;
  tone: "busy" | "bad" | "warn" | "muted";
  /** One for each time. */
  values: number[];
  /** What the key shows, if that is not the last value. */
  figure?: number;
}

interface ChartProps {
  title: string;
  /** In seconds. */
  times: number[];
  series: Series[];
  format: (value: number) => string;
}

const WIDTH = 300;
const HEIGHT = 80;

export function Chart({ title, times, series, format }: ChartProps) {
  const now = times.at(-1) ?? 0;
  const span = Math.min(Math.max(Math.ceil((now - (times[0] ?? 0)) / 30), 1) * 30, HISTORY_SECONDS);
  const top = Math.max(...series.flatMap(({ values }) => values)) || 1;
  const point = (value: number, i: number): string => {
    const x = WIDTH * (1 - (now - (times[i] ?? now)) / span);
    return `${x.toFixed(1)},${(HEIGHT - 2 - ((HEIGHT - 4) * value) / top).toFixed(1)}`;
  };
  return (
    <figure className="chart">
      <figcaption>
        <strong>{title}</strong>
        {series.map(({ name, tone, values, figure }) => (
          <span key={name} className={`toned ${tone}`}>
            {name} {format(figure ?? values.at(-1) ?? 0)}
          </span>
        ))}
      </figcaption>
      <svg viewBox={`0 0 ${WIDTH} ${HEIGHT}`} preserveAspectRatio="none" aria-hidden>
        {[...series].reverse().map(({ name, tone, values }) => (
          <polyline key={name} className={tone} points={values.map(point).join(" ")} />
        ))}
      </svg>
      <div className="axis">
        <span>last {duration(span)}</span>
        <span>0 to {format(top)}</span>
      </div>
    </figure>
  );
}

/** The shape of some series, with no axes. */
export function Sparkline({ series }: { series: Omit<Series, "name">[] }) {
  const top = Math.max(0, ...series.flatMap(({ values }) => values)) || 1;
  const point = (value: number, i: number, all: number[]): string =>
    `${(WIDTH * i) / Math.max(all.length - 1, 1)},${(HEIGHT * (0.9 - (0.8 * value) / top)).toFixed(1)}`;
  return (
    <svg
      className="sparkline"
      viewBox={`0 0 ${WIDTH} ${HEIGHT}`}
      preserveAspectRatio="none"
      aria-hidden
    >
      {series.map(({ tone, values }) => (
        <polyline key={tone} className={tone} points={values.map(point).join(" ")} />
      ))}
    </svg>
  );
}
