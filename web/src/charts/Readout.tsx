// The text under a chart: its values at the cursor or, without one, in all that is shown.
import type { Chart } from "../data/types";
import { duration, logged, moment, number, owner, reading } from "../ui/format";
import { Swatch } from "../ui/parts";
import { type Curve, indexOfExtreme, meanOf, nearest, placesOf, valuesAt } from "./curves";
import type { Trace } from "./traces";

/** One line of a chart: a trace, or the traces of a group of runs. */
export interface Line {
  label: string;
  traces: Trace[];
  members: Curve[];
  curve: Curve;
}

const total = (counts: number[]) => counts.reduce((sum, count) => sum + count, 0);

/** The bucket under the cursor, or the last one. */
export function indexAt(trace: Trace, cursor: number | null, isOnKey: boolean): number {
  const { x, x_last, width, axis } = trace.chart;
  if (cursor === null) return x.length - 1;
  if (isOnKey || axis === "time") return nearest(placesOf(trace, isOnKey), cursor);
  // Runs begin a bucket at different steps, and must all choose the same one of the grid.
  const onGrid = x.map((first, at) => (first === x_last[at] ? first : first - (first % width)));
  return nearest(onGrid.map(trace.place), cursor);
}

/** Such as "2 NaN, 1 +∞", of one bucket or of all. */
function faultsIn(chart: Chart, index: number | null): string {
  const [all = 0, up = 0, down = 0] = [
    chart.not_finite,
    chart.positive_infinities,
    chart.negative_infinities,
  ].map((counts) => (index === null ? total(counts) : (counts[index] ?? 0)));
  const kinds = [
    [all - up - down, "NaN"],
    [up, "+∞"],
    [down, "−∞"],
  ] as const;
  return kinds.flatMap(([count, name]) => (count ? `${number(count)} ${name}` : [])).join(", ");
}

export function valueAt({ chart, key }: Trace, index: number): string {
  const mean = chart.mean[index] ?? null;
  return mean === null
    ? faultsIn(chart, index).replace(/^[\d,]+ (\S+)$/, "$1")
    : reading(key, mean, 6);
}

function positionText(chart: Chart, first: number, last = first): string {
  if (chart.axis === "time")
    return `${duration(first - chart.started_at)} in, ${moment(first, true)}`;
  return first === last
    ? `step ${number(first, 16)}`
    : `steps ${number(first, 16)}–${number(last, 16)}`;
}

const bucketText = (chart: Chart, index: number) =>
  positionText(chart, chart.x[index] ?? 0, chart.x_last[index]);

interface Props {
  cursor: number | null;
  isOnKey: boolean;
}

export function TraceReadout({
  trace,
  cursor,
  isOnKey,
  onGoTo,
}: Props & { trace: Trace; onGoTo?: (position: number) => void }) {
  const { chart, key } = trace;
  if (chart.x.length === 0) return <p class="readout">No points in this range.</p>;
  const at = cursor === null ? null : indexAt(trace, cursor, isOnKey);
  const point = (text: string, position: number | null = null, tone = "") => {
    if (at !== null || position === null) return <span class={tone}>{text}</span>;
    const where = `${text} at ${positionText(chart, position).replace(/ in,.*/, "")}`;
    if (!onGoTo) return <span class={tone}>{where}</span>;
    return (
      <button
        type="button"
        class={`plain goes ${tone}`}
        title="Zoom in there"
        onClick={() => onGoTo(position)}
      >
        {where}
      </button>
    );
  };
  const extreme = (side: "min" | "max") => {
    const index = at ?? indexOfExtreme(chart[side], side === "min" ? -1 : 1);
    const value = chart[side][index] ?? null;
    const holder = chart.sources > 1 ? ` on ${owner(chart[`${side}_of`][index])}` : "";
    return (
      value !== null &&
      point(`${side} ${reading(key, value, 6)}${holder}`, chart[`${side}_at`][index])
    );
  };
  const faults = faultsIn(chart, at);
  const firstFault = at ?? chart.not_finite.findIndex(Boolean);
  const only = at !== null && chart.min[at] === chart.max[at] ? (chart.min[at] ?? null) : null;
  return (
    <p class="readout">
      {at !== null && <span>{bucketText(chart, at)}</span>}
      {only === null ? extreme("min") : <span>exactly {String(only)}</span>}
      {only === null && extreme("max")}
      {faults &&
        point(
          `${faults}, ${/^1 \S+$/.test(faults) ? "" : "first "}on ${owner(chart.not_finite_of[firstFault])}`,
          chart.not_finite_at[firstFault],
          "bad",
        )}
    </p>
  );
}

/** A line's value and what goes with it, or nothing where it has none. */
function describe({ traces, members, curve }: Line, { cursor, isOnKey }: Props): string[] {
  const [trace] = traces;
  if (!trace || curve.x.length === 0) return [];
  const { chart, key, place } = trace;
  if (traces.length > 1) {
    const x = curve.x[cursor === null ? curve.x.length - 1 : nearest(curve.x, cursor)] ?? 0;
    const values = valuesAt(members, x);
    if (values.length === 0) return [];
    const spread = [Math.min(...values), Math.max(...values)]
      .map((value) => reading(key, value, 4))
      .join(" to ");
    const where = isOnKey
      ? logged(x)
      : chart.axis === "time"
        ? duration(x)
        : `step ${number(x, 16)}`;
    return [
      reading(key, meanOf(values), 6),
      `${where}, ${spread} over ${values.length} of ${traces.length} runs`,
    ];
  }
  const end = Math.max(curve.x.at(-1) ?? 0, place((chart.x_last.at(-1) ?? 0) + chart.width));
  const start = Math.min(curve.x[0] ?? 0, place((chart.x[0] ?? 0) - chart.width));
  if (cursor !== null && (cursor < start || cursor > end)) return [];
  const index = indexAt(trace, cursor, isOnKey);
  const highest =
    chart.sources > 1 && chart.max_of[index] !== null
      ? `, highest on ${owner(chart.max_of[index])}`
      : "";
  return [valueAt(trace, index), bucketText(chart, index).replace(/ in,.*/, " in") + highest];
}

/** It is the legend too. */
export function LinesReadout({ lines, ...props }: Props & { lines: Line[] }) {
  return (
    <ul class="lines">
      {lines.map((line) => {
        const [value = "–", detail] = describe(line, props);
        return (
          <li key={line.label}>
            <span>
              <Swatch colour={line.curve.colour} />
              {line.label}
            </span>
            <strong>{value}</strong>
            <span class="muted">{detail}</span>
          </li>
        );
      })}
    </ul>
  );
}
