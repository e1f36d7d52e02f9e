import type { Chart } from "../data/types";

export type Values = (number | null)[];

export interface Curve {
  /** A colour's name in the style sheet. */
  colour: string;
  x: number[];
  y: Values;
  band?: { min: Values; max: Values };
  /** Places of values that are not finite, and of restarts. */
  faults?: number[];
  restarts?: number[];
}

/** An exponential average, corrected for its start. */
export function smoothed(values: Values, weight: number): Values {
  let sum = 0;
  let total = 0;
  return values.map((value) => {
    if (value === null) return null;
    sum = weight * sum + value;
    total = weight * total + 1;
    return sum / total;
  });
}

/** Times become seconds since the run began, so that runs can be overlaid. */
export function curveOf(chart: Chart, colour: string, smoothing: number): Curve {
  const origin = chart.axis === "time" ? chart.started_at : 0;
  const x = chart.x.map((place) => place - origin);
  return {
    colour,
    x,
    y: smoothing > 0 ? smoothed(chart.mean, smoothing) : chart.mean,
    band: { min: chart.min, max: chart.max },
    faults: x.filter((_, index) => chart.not_finite[index]),
    restarts: chart.restarts.map((restart) => restart.x - origin),
  };
}

export function nearest(places: number[], x: number): number {
  const after = places.findIndex((place) => place >= x);
  if (after <= 0) return after === 0 ? 0 : places.length - 1;
  return x - (places[after - 1] ?? 0) < (places[after] ?? 0) - x ? after - 1 : after;
}

export function indexOfExtreme(values: Values, sign: 1 | -1): number {
  let best = -1;
  values.forEach((value, index) => {
    if (value !== null && (best < 0 || sign * value > sign * (values[best] ?? 0))) best = index;
  });
  return best;
}
