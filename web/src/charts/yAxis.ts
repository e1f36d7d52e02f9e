// uPlot's own ticks fail at extreme sizes, so it gets values near 1 on a linear scale.
import type uPlot from "uplot";
import type { Curve } from "./curves";

export interface YAxis {
  /** Null for a value that the scale cannot show. */
  toPlot: (value: number | null) => number | null;
  fromPlot: (place: number) => number;
}

export function yAxisOf(curves: Curve[], isLog = false): YAxis {
  if (isLog) {
    return {
      toPlot: (value) => (value && value > 0 ? Math.log10(value) : null),
      fromPlot: (place) => 10 ** place,
    };
  }
  const values = curves.flatMap(({ y, band }) => [
    ...y,
    ...(band?.min ?? []),
    ...(band?.max ?? []),
  ]);
  const largest = values.reduce((most: number, value) => Math.max(most, Math.abs(value ?? 0)), 0);
  const unit = largest > 0 ? 10 ** Math.max(Math.floor(Math.log10(largest)), -300) : 1;
  return {
    toPlot: (value) => (value === null ? null : value / unit),
    fromPlot: (place) => place * unit,
  };
}

export const yRange: uPlot.Range.Function = (_, min, max) => {
  if (min === null) return [0, 1];
  const margin = max - min > 1e-9 ? 0.08 * (max - min) : 0.5;
  return [min >= 0 && max > min ? Math.max(min - margin, 0) : min - margin, max + margin];
};

/** Round values, as places on a logarithmic axis. */
export function logTicks(low: number, high: number): number[] {
  const multiples = (step: number, from: number, to: number) =>
    Array.from(
      { length: Math.floor(to / step) - Math.ceil(from / step) + 1 },
      (_, index) => (Math.ceil(from / step) + index) * step,
    );
  if (high - low > 2.2) return multiples(Math.ceil((high - low) / 5), low, high);
  const decade = Math.floor(low);
  if (high - low > 0.7) {
    const places = [0, 1, 2, 3].flatMap((power) =>
      [1, 2, 5].map((digit) => decade + power + Math.log10(digit)),
    );
    return places.filter((place) => place >= low && place <= high);
  }
  const [from, to] = [10 ** (low - decade), 10 ** (high - decade)];
  const power = 10 ** Math.floor(Math.log10((to - from) / 5));
  const step =
    [1, 2, 5, 10].map((digit) => digit * power).find((size) => (to - from) / size <= 5) ?? power;
  return multiples(step, from, to).map((value) => decade + Math.log10(value));
}

/** With as many digits as tell the ticks apart. */
export function tickLabels(
  values: number[],
  format: (value: number, digits: number) => string,
): string[] {
  for (let digits = 4; ; digits++) {
    const labels = values.map((value) => format(value, digits));
    if (digits === 12 || new Set(labels).size === labels.length) return labels;
  }
}
