import { useLayoutEffect, useRef } from "preact/hooks";
import uPlot from "uplot";
import "uplot/dist/uPlot.min.css";
import { compact, duration } from "../ui/format";
import { useWidth } from "../ui/hooks";
import { CANVAS_FONT, colour, theme } from "../ui/theme";
import { type Curve, nearest, type Values } from "./curves";

export type Range = [number, number];

interface Props {
  label: string;
  curves: Curve[];
  axis: "step" | "time" | "any";
  height: number;
  isLog?: boolean;
  range?: Range;
  formatY?: (value: number) => string;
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

function drawMarks(plot: uPlot, curves: Curve[]) {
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
  ctx.restore();
}

/** Each curve is three series: the band's two edges, then the line. */
function seriesOf(curve: Curve): uPlot.Series[] {
  const stroke = colour(curve.colour);
  const edge = { stroke: `${stroke}90`, width: 0.75, points: { show: false } };
  return [edge, edge, { stroke, width: 1.5, points: { size: 4, space: 12, fill: stroke } }];
}

function dataOf({ curves, isLog }: Props): uPlot.AlignedData {
  const drawable = (values: Values) =>
    isLog ? values.map((value) => (value && value > 0 ? value : null)) : values;
  return uPlot.join(
    curves.map(({ x, y, band }) => [x, ...[band?.max ?? y, band?.min ?? y, y].map(drawable)]),
  );
}

function optionsOf(latest: { current: Props }, width: number): uPlot.Options {
  const { curves, axis, height, isLog, onZoom } = latest.current;
  const style = { stroke: colour("muted"), font: CANVAS_FONT, ticks: { show: false }, gap: 6 };
  const formatY = (value: number | null) =>
    value === null ? null : (latest.current.formatY ?? compact)(value);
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
      y: isLog
        ? { distr: 3, range: (_, min, max) => (min > 0 ? [min / 1.2, max * 1.2] : [1, 10]) }
        : {},
    },
    axes: [
      {
        ...style,
        size: 26,
        space: 72,
        grid: { show: false },
        ...(axis !== "any" && { incrs: axis === "time" ? TIME_TICKS : STEP_TICKS }),
        values: (_, ticks) =>
          ticks.map((tick) => (axis === "time" ? duration(tick) : compact(tick, 9))),
      },
      {
        ...style,
        size: 62,
        space: 34,
        grid: { stroke: colour("line"), width: 1 },
        values: (_, ticks) => ticks.map(formatY),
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
      draw: [(plot) => drawMarks(plot, latest.current.curves)],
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
  const { min = 0, max = 0 } = plot.scales.x ?? {};
  const { left = -1 } = plot.cursor;
  const x = left < 0 ? (min + max) / 2 : plot.posToVal(left, "x");
  const move = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  const scale = { "+": 0.25, "=": 0.25, "-": 4 }[event.key];
  if (move) {
    const places = Array.from(plot.data[0]);
    const next = places[nearest(places, x) + move * (event.shiftKey ? 10 : 1)] ?? x;
    plot.setCursor({ left: plot.valToPos(next, "x"), top: 1 });
  } else if (scale) onZoom?.([x - (x - min) * scale, x + (max - x) * scale]);
  else if (event.key === "0") onZoom?.(null);
  else return;
  event.preventDefault();
}

export function Plot(props: Props) {
  const host = useRef<HTMLDivElement>(null);
  const plot = useRef<uPlot | null>(null);
  const latest = useRef(props);
  latest.current = props;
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
