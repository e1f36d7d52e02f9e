import type { Chart } from "../data/types";
import { counted, duration, moment, number, owner, reading } from "../ui/format";
import { indexOfExtreme, nearest } from "./curves";

export function indexAt(chart: Chart, cursor: number | null): number {
  if (cursor === null) return chart.x.length - 1;
  return nearest(chart.x, cursor + (chart.axis === "time" ? chart.started_at : 0));
}

export function reaches(chart: Chart, cursor: number | null): boolean {
  const place = (cursor ?? 0) + (chart.axis === "time" ? chart.started_at : 0);
  return (
    cursor === null || (place > (chart.x[0] ?? 0) - 1 && place < (chart.x_last.at(-1) ?? 0) + 1)
  );
}

export function valueAt(chart: Chart, key: string, index: number): string {
  const mean = chart.mean[index] ?? null;
  return mean === null ? (index < 0 ? "" : "not finite") : reading(key, mean, 5);
}

function placeOf(chart: Chart, index: number): string {
  const [first = 0, last = 0] = [chart.x[index], chart.x_last[index]];
  if (chart.axis === "time")
    return `${duration(first - chart.started_at)} in, ${moment(first, true)}`;
  return first === last
    ? `step ${number(first, 16)}`
    : `steps ${number(first, 16)}–${number(last, 16)}`;
}

/** The extremes and who holds them: at the cursor or, without one, in all that is shown. */
export function Readout({
  chart,
  name,
  cursor,
}: {
  chart: Chart;
  name: string;
  cursor: number | null;
}) {
  if (chart.x.length === 0) return <p class="readout">No points in this range.</p>;
  const at = cursor === null ? null : indexAt(chart, cursor);
  const extreme = (side: "min" | "max") => {
    const index = at ?? indexOfExtreme(chart[side], side === "min" ? -1 : 1);
    const value = chart[side][index] ?? null;
    const holder = chart.sources > 1 ? ` on ${owner(chart[`${side}_of`][index])}` : "";
    return value === null ? null : <span>{`${side} ${reading(name, value, 5)}${holder}`}</span>;
  };
  const faults =
    at === null
      ? chart.not_finite.reduce((sum, count) => sum + count, 0)
      : (chart.not_finite[at] ?? 0);
  const firstFault = at ?? chart.not_finite.findIndex(Boolean);
  const hasSpread = at === null || chart.min[at] !== chart.max[at];
  return (
    <p class="readout">
      {at !== null && <span>{placeOf(chart, at)}</span>}
      {hasSpread && extreme("min")}
      {hasSpread && extreme("max")}
      {faults > 0 && (
        <span class="bad">
          {counted(faults, "value")} NaN or infinite, {faults > 1 && "first "}on{" "}
          {owner(chart.not_finite_of[firstFault])}
        </span>
      )}
    </p>
  );
}
