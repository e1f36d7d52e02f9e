import type { Trace } from "./traces";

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

/**
 * An exponential average, corrected for its start. It fades by `weight` over each bucket's width of
 * steps or time, so runs that log at different intervals lag alike.
 */
function smoothed({ chart }: Trace, weight: number): Values {
  let sum = 0;
  let total = 0;
  let previous: number | undefined;
  return chart.mean.map((value, index) => {
    if (value === null) return null;
    const end = chart.x_last[index] ?? 0;
    const kept = weight ** (previous === undefined ? 1 : (end - previous) / chart.width);
    previous = end;
    sum = kept * sum + (1 - kept) * value;
    total = kept * total + (1 - kept);
    return sum / total;
  });
}

/** Where each of the trace's buckets is drawn. */
export const placesOf = ({ chart, place }: Trace, isOnKey: boolean) =>
  chart.x.map((first, index) =>
    place(isOnKey ? (first + (chart.x_last[index] ?? first)) / 2 : first),
  );

export function curveOf(trace: Trace, colour: string, smoothing: number, isOnKey: boolean): Curve {
  const { chart, place } = trace;
  const x = placesOf(trace, isOnKey);
  // A key on the x axis need not rise with the step.
  const order = x.map((_, index) => index).sort((a, b) => (x[a] ?? 0) - (x[b] ?? 0));
  const inOrder = (values: Values) => order.map((index) => values[index] ?? null);
  return {
    colour,
    x: order.map((index) => x[index] ?? 0),
    y: inOrder(smoothing > 0 ? smoothed(trace, smoothing) : chart.mean),
    band: { min: inOrder(chart.min), max: inOrder(chart.max) },
    faults: x.filter((_, index) => chart.not_finite[index]),
    restarts: chart.restarts.map((restart) => place(restart.x)),
  };
}

/** On the straight line between two points. Outside them it is the nearest one's value. */
export function interpolate(xs: number[], ys: Values, x: number): number | null {
  const after = xs.findIndex((place) => place >= x);
  if (after <= 0 || xs[after] === x) return ys.at(after) ?? null;
  const [x0 = 0, x1 = 0, y0 = null, y1 = null] = [
    xs[after - 1],
    xs[after],
    ys[after - 1],
    ys[after],
  ] as [number, number, number | null, number | null];
  return y0 === null || y1 === null ? null : y0 + ((y1 - y0) * (x - x0)) / (x1 - x0);
}

/** The values at `x` of the curves that reach so far. */
export const valuesAt = (curves: Curve[], x: number) =>
  curves.flatMap((curve) =>
    x >= (curve.x[0] ?? Infinity) && x <= (curve.x.at(-1) ?? 0)
      ? (interpolate(curve.x, curve.y, x) ?? [])
      : [],
  );

export const meanOf = (values: number[]) =>
  values.reduce((sum, value) => sum + value, 0) / values.length;

/** Their mean, in a band from the lowest to the highest. */
export function combined(curves: Curve[], colour: string): Curve {
  const MOST_PLACES = 1000;
  const all = [...new Set(curves.flatMap((curve) => curve.x))].sort((a, b) => a - b);
  const stride = Math.ceil(all.length / MOST_PLACES);
  const x = all.filter((_, index) => (all.length - 1 - index) % stride === 0);
  const values = x.map((place) => valuesAt(curves, place));
  const each = (reduce: (some: number[]) => number) =>
    values.map((some) => (some.length ? reduce(some) : null));
  return {
    colour,
    x,
    y: each(meanOf),
    band: { min: each((some) => Math.min(...some)), max: each((some) => Math.max(...some)) },
    faults: curves.flatMap((curve) => curve.faults ?? []),
  };
}

/** The straight line that fits the curve best. */
export function trendOf({ x, y }: Curve, colour: string): Curve {
  const xs = x.filter((_, index) => y[index] !== null);
  const ys = y.filter((value) => value !== null);
  const [middle, level] = [meanOf(xs), meanOf(ys)];
  const slope =
    meanOf(xs.map((at, index) => (at - middle) * (ys[index] ?? 0))) /
    meanOf(xs.map((at) => (at - middle) ** 2));
  const ends = [xs[0] ?? 0, xs.at(-1) ?? 0];
  return { colour, x: ends, y: ends.map((at) => level + (slope || 0) * (at - middle)) };
}

/** The index of the nearest place, or -1 if there are none. */
export function nearest(places: number[], x: number): number {
  return indexOfExtreme(
    places.map((place) => Math.abs(place - x)),
    -1,
  );
}

export function indexOfExtreme(values: Values, sign: 1 | -1): number {
  let best = -1;
  values.forEach((value, index) => {
    if (value !== null && (best < 0 || sign * value > sign * (values[best] ?? 0))) best = index;
  });
  return best;
}
