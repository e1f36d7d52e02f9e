import { useLayoutEffect, useRef, useState } from "preact/hooks";
import type { HeatMap } from "../data/types";
import { compact } from "../ui/format";
import { useWidth } from "../ui/hooks";
import { CANVAS_FONT, colour, theme } from "../ui/theme";
import { hostAt, type Layout, palette, worstOf } from "./heatLayout";

/** Places in a heat map's `ranks` and `columns`. */
export interface Spot {
  index: number;
  column: number;
}

interface Props {
  map: HeatMap;
  layout: Layout;
  blamed: Set<number>;
  selected?: Spot;
  onSelect: (spot: Spot) => void;
}

const AXIS_HEIGHT = 24;
const TOP = 4;
const LABEL_HEIGHT = 14;

const CHARACTER_WIDTH = 6.4;
const LONGEST_LABEL = 28;

const gutterOf = ({ rows }: Layout) =>
  68 +
  CHARACTER_WIDTH * Math.min(Math.max(...rows.map((row) => row.group?.length ?? 0)), LONGEST_LABEL);

export const stepsText = ([first, last]: [number, number] = [0, 0]) =>
  first === last ? `step ${first}` : `steps ${first}–${last}`;

/** Labels that would overlap are left out, those of blamed ranks last. */
function drawLabels(pen: CanvasRenderingContext2D, { map, layout, blamed }: Props) {
  const column = (x: number, align: CanvasTextAlign) => {
    const taken: number[] = [];
    return (text: string, top: number, ink: string) => {
      const y = top + layout.rowHeight / 2;
      if (taken.some((other) => Math.abs(other - y) < LABEL_HEIGHT)) return;
      taken.push(y);
      pen.textAlign = align;
      pen.fillStyle = colour(ink);
      pen.fillText(
        text.length > LONGEST_LABEL ? `${text.slice(0, 13)}…${text.slice(-14)}` : text,
        x,
        y,
      );
    };
  };
  const labelRank = column(gutterOf(layout) - 8, "right");
  const labelGroup = column(0, "left");
  const numbers = layout.rows.map((row) => row.members.map((index) => map.ranks[index]?.rank ?? 0));
  layout.rows.forEach((row, at) => {
    const rank = blamed.size <= 8 ? numbers[at]?.find((number) => blamed.has(number)) : undefined;
    if (rank !== undefined) labelRank(`rank ${rank}`, row.top, "bad");
  });
  const stride = 2 ** Math.max(Math.ceil(Math.log2(20 / layout.rowHeight)), 0);
  layout.rows.forEach((row, at) => {
    if (at % stride === 0) labelRank(`rank ${numbers[at]?.[0]}`, row.top, "muted");
    if (
      row.group &&
      (at % stride === 0 || layout.rows.length < 128 || row.top !== at * layout.rowHeight)
    )
      labelGroup(row.group, row.top, "text");
  });
}

function draw(canvas: HTMLCanvasElement, props: Props, width: number) {
  const { map, layout } = props;
  canvas.width = width * devicePixelRatio;
  canvas.height = (TOP + layout.height + AXIS_HEIGHT) * devicePixelRatio;
  const pen = canvas.getContext("2d");
  if (!pen) return;
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.translate(0, TOP);
  const gutter = gutterOf(layout);
  const cellWidth = (width - gutter) / map.columns.length;
  const edge = (column: number) => Math.round(gutter + column * cellWidth);
  const colourOf = palette();
  for (const row of layout.rows) {
    map.columns.forEach((_, column) => {
      const { percent } = worstOf(map, row, column);
      if (percent === null) return;
      pen.fillStyle = colourOf(percent);
      pen.fillRect(
        edge(column),
        row.top,
        edge(column + 1) - edge(column) - Number(cellWidth > 9),
        layout.rowHeight - Number(layout.rowHeight > 6),
      );
    });
  }
  pen.font = CANVAS_FONT;
  pen.textBaseline = "middle";
  drawLabels(pen, props);
  pen.fillStyle = colour("muted");
  pen.textAlign = "left";
  const stride =
    [1, 2, 5, 10, 20, 50, 100, 200].find((columns) => columns * cellWidth >= 80) ?? 200;
  for (let column = 0; edge(column) < width - 40; column += stride) {
    pen.fillText(
      `${column ? "" : "step "}${compact(map.columns[column]?.[0] ?? 0, 6)}`,
      edge(column),
      layout.height + 14,
    );
  }
}

export function HeatCanvas(props: Props) {
  const { map, layout, selected, onSelect } = props;
  const host = useRef<HTMLDivElement>(null);
  const canvas = useRef<HTMLCanvasElement>(null);
  const [hovered, setHovered] = useState<Spot>();
  const width = useWidth(host);
  useLayoutEffect(() => {
    if (canvas.current && width > 0) draw(canvas.current, props, width);
  }, [map, layout, width, theme.useValue(), [...props.blamed].join()]);

  const gutter = gutterOf(layout);
  const cellWidth = (width - gutter) / map.columns.length;
  const spotAt = ({ offsetX, offsetY }: MouseEvent): Spot | undefined => {
    const column = Math.floor((offsetX - gutter) / cellWidth);
    const row =
      offsetY - TOP <= layout.height && layout.rows.findLast(({ top }) => top <= offsetY - TOP);
    return row && map.columns[column]
      ? { index: worstOf(map, row, column).index, column }
      : undefined;
  };
  const topOf = ({ index }: Spot) =>
    TOP + (layout.rows.find((row) => row.members.includes(index))?.top ?? 0);
  const pressKey = (event: KeyboardEvent) => {
    const move = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] }[
      event.key
    ];
    if (!move) return;
    event.preventDefault();
    const [down = 0, right = 0] = move.map((steps) =>
      selected ? steps * (event.shiftKey ? 10 : 1) : 0,
    );
    const order = layout.rows.flatMap((row) => row.members);
    const { index, column } = selected ?? { index: order[0] ?? 0, column: 0 };
    onSelect({
      index: order[order.indexOf(index) + down] ?? index,
      column: map.columns[column + right] ? column + right : column,
    });
  };
  const place = hovered && map.ranks[hovered.index];
  const percent = (hovered && map.percent[hovered.index]?.[hovered.column]) ?? null;

  return (
    <div ref={host} class="heat">
      <canvas
        ref={canvas}
        tabIndex={0}
        aria-label={`Heat map of ${map.ranks.length} ranks by step. Arrows choose a cell.`}
        style={{ height: `${TOP + layout.height + AXIS_HEIGHT}px` }}
        onMouseMove={(event) => setHovered(spotAt(event))}
        onMouseLeave={() => setHovered(undefined)}
        onClick={(event) => {
          const spot = spotAt(event);
          if (spot) onSelect(spot);
        }}
        onKeyDown={pressKey}
      />
      {selected && (
        <i
          class="marker"
          style={{
            left: `${gutter + selected.column * cellWidth}px`,
            top: `${topOf(selected)}px`,
            width: `${cellWidth}px`,
            height: `${layout.rowHeight}px`,
          }}
        />
      )}
      {hovered && place && (
        <div
          class="tip"
          style={{
            left: `${Math.min(gutter + hovered.column * cellWidth, width - 240)}px`,
            top: `${topOf(hovered) + layout.rowHeight + 8}px`,
          }}
        >
          <strong>
            {percent === null ? "Not compared" : `${percent > 0 ? "+" : ""}${percent}%`}
          </strong>{" "}
          rank {place.rank}, {stepsText(map.columns[hovered.column])}
          <div class="muted">{hostAt(place, map.columns[hovered.column]?.[0] ?? 0)}</div>
        </div>
      )}
    </div>
  );
}
