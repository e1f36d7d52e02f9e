import { useLayoutEffect, useMemo, useRef } from "preact/hooks";
import uPlot from "uplot";
import "uplot/dist/uPlot.min.css";
import { clock, compact, duration } from "../ui/format";
import { useWidth } from "../ui/hooks";
import { CANVAS_FONT, colour, theme } from "../ui/theme";
import { type Curve, nearest } from "./curves";
import type { Range } from "./settings";
import { logTicks, tickLabels, type YAxis, yAxisOf, yRange } from "./yAxis";

interface Props {
  label: string;
  curves: Curve[];
  axis: "step" | "time" | "any";
  height: number;
  isLog?: boolean;
  range?: Range;
  /** A place to point out. */
  mark?: { x: number; text: string };
  formatY?: (value: number, digits: number) => string;
  onZoom?: (range: Range | null) => void;
  onCursor?: (x: number | null) => void;
}

const STEP_TICKS = Array.from({ length: 19 }, (_, power) =>
  [1, 2, 5].map((n) => n * 10 ** power),
).flat();
const TIME_TICKS = [0.001, 0.01, 0.1, 0.5, 1, 2, 5, 10, 30].concat(
  [1, 2, 5, 10, 30, 60, 120, 360, 720].map((minutes) => minutes * 60),
  STEP_TICKS.slice(0, 15).map((days) => days * 86400),
);

function timeLabels(ticks: number[]): string[] {
  const spacing = (ticks[1] ?? Infinity) - (ticks[0] ?? 0);
  const labels = ticks.map(duration);
  if (new Set(labels).size === labels.length) return labels;
  return ticks.map((tick) => clock(tick, Math.max(Math.ceil(-Math.log10(spacing) - 1e-6), 0)));
}

function drawMarks(plot: uPlot, { curves, mark }: Props) {
  const { ctx, bbox } = plot;
  const unit = devicePixelRatio;
  const pixels = (places: number[] = []) =>
    places
      .map((x) => plot.valToPos(x, "x", true))
      .filter((at) => at >= bbox.left - 1 && at <= bbox.left + bbox.width + 1);
  const line = (at: number) => {
    ctx.beginPath();
    ctx.moveTo(at, bbox.top);
    ctx.lineTo(at, bbox.top + bbox.height);
    ctx.stroke();
  };
  ctx.save();
  ctx.lineWidth = unit;
  for (const curve of curves) {
    ctx.setLineDash([3 * unit, 3 * unit]);
    ctx.strokeStyle = colour(curves.length > 1 ? curve.colour : "muted");
    pixels(curve.restarts).forEach(line);
    ctx.setLineDash([]);
    ctx.fillStyle = colour("bad");
    for (const at of pixels(curve.faults)) {
      ctx.fill(
        new Path2D(
          `M${at - 4 * unit} ${bbox.top - 6 * unit}h${8 * unit}l${-4 * unit} ${7 * unit}z`,
        ),
      );
    }
  }
  for (const at of pixels(mark && [mark.x])) {
    const isOnLeft = at < bbox.left + bbox.width / 2;
    ctx.strokeStyle = ctx.fillStyle = colour("warm");
    line(at);
    ctx.textAlign = isOnLeft ? "left" : "right";
    ctx.textBaseline = "top";
    ctx.fillText(mark?.text ?? "", at + (isOnLeft ? 6 : -6) * unit, bbox.top);
  }
  ctx.restore();
}

/** No line leads to a point with a gap on each side, so it is drawn as a dot. */
function lonePoints(plot: uPlot, series: number, showsAll: boolean): number[] | null {
  if (showsAll) return null;
  const values = Array.from(plot.data[series] ?? []);
  // Where another curve has a point and this one has none, the value is undefined.
  const own = values.flatMap((value, index) => (value === undefined ? [] : index));
  const isGap = (at: number) => (values[own[at] ?? -1] ?? null) === null;
  const lone = own.filter((_, at) => !isGap(at) && isGap(at - 1) && isGap(at + 1));
  return lone.length ? lone : null;
}

/** Each curve is three series: the band's two edges, then the line. */
function seriesOf(curve: Curve): uPlot.Series[] {
  const stroke = colour(curve.colour);
  const edge = { stroke: `${stroke}90`, width: 0.75, points: { show: false } };
  return [
    edge,
    edge,
    { stroke, width: 1.5, points: { size: 5, space: 12, fill: stroke, filter: lonePoints } },
  ];
}

type Drawn = Props & { yAxis: YAxis };

function dataOf({ curves, yAxis }: Drawn): uPlot.AlignedData {
  return uPlot.join(
    curves.map(({ x, y, band }) => [
      x,
      ...[band?.max ?? y, band?.min ?? y, y].map((values) => values.map(yAxis.toPlot)),
    ]),
  );
}

function optionsOf(latest: { current: Drawn }, width: number): uPlot.Options {
  const { curves, axis, height, isLog, onZoom } = latest.current;
  const style = { stroke: colour("muted"), font: CANVAS_FONT, ticks: { show: false }, gap: 6 };
  return {
    width,
    height,
    padding: [10, 14, 0, 0],
    legend: { show: false },
    series: [{}, ...curves.flatMap(seriesOf)],
    bands: curves.map((curve, index) => ({
      series: [3 * index + 1, 3 * index + 2],
      fill: `${colour(curve.colour)}26`,
    })),
    scales: {
      x: {
        time: false,
        range: (_, min, max) =>
          latest.current.range ?? (min < max ? [min, max] : [min - 1, min + 1]),
      },
      y: { range: yRange },
    },
    axes: [
      {
        ...style,
        size: 26,
        space: 72,
        grid: { show: false },
        ...(axis !== "any" && { incrs: axis === "time" ? TIME_TICKS : STEP_TICKS }),
        values: (_, ticks) =>
          axis === "time"
            ? timeLabels(ticks)
            : tickLabels(ticks, axis === "step" ? (tick) => compact(tick, 9) : compact),
      },
      {
        ...style,
        size: (_, labels) =>
          Math.max(62, ...(labels ?? []).map((label) => 6.5 * label.length + 10)),
        space: 34,
        grid: { stroke: colour("line"), width: 1 },
        ...(isLog && {
          splits: (_: uPlot, __: number, low: number, high: number) => logTicks(low, high),
        }),
        values: (_, ticks) =>
          tickLabels(ticks.map(latest.current.yAxis.fromPlot), latest.current.formatY ?? compact),
      },
    ],
    cursor: {
      y: false,
      points: { show: false },
      sync: {
        key: axis,
        filters: { pub: (type) => type === "mousemove" || type === "mouseleave" },
      },
      drag: { x: Boolean(onZoom), y: false, setScale: false, dist: 4 },
      bind: { dblclick: () => () => latest.current.onZoom?.(null) ?? null },
    },
    hooks: {
      draw: [(plot) => drawMarks(plot, latest.current)],
      setCursor: [
        (plot) => {
          const { left = -1 } = plot.cursor;
          latest.current.onCursor?.(left < 0 ? null : plot.posToVal(left, "x"));
        },
      ],
      setSelect: [
        (plot) => {
          const { left, width: dragged } = plot.select;
          if (dragged > 0)
            latest.current.onZoom?.([plot.posToVal(left, "x"), plot.posToVal(left + dragged, "x")]);
          plot.setSelect({ left: 0, top: 0, width: 0, height: 0 }, false);
        },
      ],
    },
  };
}

function pressKey(plot: uPlot, event: KeyboardEvent, { onZoom }: Props) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const { min = 0, max = 0 } = plot.scales.x ?? {};
  const { left = -1 } = plot.cursor;
  const x = left < 0 ? (min + max) / 2 : plot.posToVal(left, "x");
  const move = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  const scale = { "+": 0.25, "=": 0.25, "-": 4 }[event.key];
  const places = Array.from(plot.data[0]);
  const showsAll = places.length > 1 && (places.at(-1) ?? 0) - (places[0] ?? 0) < (max - min) / 3;
  if (event.key === "0" || (event.key === "-" && showsAll)) onZoom?.(null);
  else if (move) {
    const next = places[nearest(places, x) + move * (event.shiftKey ? 10 : 1)] ?? x;
    plot.setCursor({ left: plot.valToPos(next, "x"), top: 1 });
  } else if (scale) onZoom?.([x - (x - min) * scale, x + (max - x) * scale]);
  else return;
  event.preventDefault();
}

export function Plot(props: Props) {
  const host = useRef<HTMLDivElement>(null);
  const plot = useRef<uPlot | null>(null);
  const yAxis = useMemo(() => yAxisOf(props.curves, props.isLog), [props.curves, props.isLog]);
  const latest = useRef({ ...props, yAxis });
  latest.current = { ...props, yAxis };
  const width = useWidth(host);
  const shape = [
    theme.useValue(),
    props.axis,
    props.isLog,
    props.height,
    props.curves.map((curve) => curve.colour),
  ].join();

  useLayoutEffect(() => {
    if (!host.current || width === 0 || shape === "") return;
    const created = new uPlot(optionsOf(latest, width), dataOf(latest.current), host.current);
    plot.current = created;
    return () => created.destroy();
  }, [shape, width]);
  useLayoutEffect(() => plot.current?.setData(dataOf(latest.current)), [props.curves]);

  return (
    <div
      ref={host}
      class="plot"
      style={{ height: `${props.height}px` }}
      role="application"
      aria-label={props.label}
      // biome-ignore lint/a11y/noNoninteractiveTabindex: it takes the arrow and zoom keys
      tabIndex={0}
      onKeyDown={(event) => plot.current && pressKey(plot.current, event, props)}
    />
  );
}
