// A line chart of the last minutes.

import { h, svg } from "./dom";
import { count, duration } from "./format";
import { HISTORY_SECONDS, type Sample } from "./live";

export interface Series {
  name: string;
  values: number[];
  tone: "busy" | "bad" | "warn" | "muted";
}

const WIDTH = 300;
const HEIGHT = 80;

export function chart(title: string, samples: Sample[], series: Series[]): HTMLElement {
  const now = samples.at(-1)?.time ?? 0;
  const span = Math.min(
    Math.max(Math.ceil((now - (samples[0]?.time ?? now)) / 30), 1) * 30,
    HISTORY_SECONDS,
  );
  const top = Math.ceil(Math.max(1, ...series.flatMap(({ values }) => values)));
  const points = (values: number[]): string =>
    values
      .map((value, i) => {
        const age = now - (samples[i]?.time ?? now);
        return `${(WIDTH * (1 - age / span)).toFixed(1)},${(HEIGHT - 2 - ((HEIGHT - 4) * value) / top).toFixed(1)}`;
      })
      .join(" ");
  return h(
    "figure",
    { class: "chart" },
    h(
      "figcaption",
      {},
      h("strong", {}, title),
      series.map(({ name, values, tone }) =>
        h("span", { class: `key ${tone}` }, `${name} ${count(values.at(-1) ?? 0)}`),
      ),
    ),
    svg(
      "svg",
      {
        viewBox: `0 0 ${WIDTH} ${HEIGHT}`,
        preserveAspectRatio: "none",
        role: "img",
        "aria-label": `${title} over the last ${duration(span)}, from 0 to ${count(top)}`,
      },
      [...series]
        .reverse()
        .map(({ values, tone }) => svg("polyline", { class: tone, points: points(values) })),
    ),
    h(
      "div",
      { class: "axis" },
      h("span", {}, `last ${duration(span)}`),
      h("span", {}, `0 to ${count(top)}`),
    ),
  );
}
