// Where a heat map's rows are, and what colour a value has.
import type { HeatMap, RankPlace } from "../data/types";
import { colour } from "../ui/theme";

export type Grouping = "rank" | "stage" | "host";

export interface Row {
  /** Places in `HeatMap.ranks`. Of several, the worst is shown, so that no straggler is lost. */
  members: number[];
  top: number;
  /** Its group's name, if it is the group's first row. */
  group?: string;
}

export interface Layout {
  rows: Row[];
  rowHeight: number;
  height: number;
}

const FITTED_HEIGHT = 512;
const LEAST_ROW_HEIGHT = 4;
const MOST_CANVAS_HEIGHT = 8192;

function groupName(place: RankPlace, grouping: Grouping): string {
  return grouping === "rank"
    ? ""
    : grouping === "host"
      ? place.host
      : place.stage && `stage ${place.stage}`;
}

export function layOut({ ranks }: HeatMap, grouping: Grouping, isExpanded: boolean): Layout {
  const groups = new Map<string, number[]>();
  ranks.forEach((place, index) => {
    const name = groupName(place, grouping);
    groups.get(name)?.push(index) ?? groups.set(name, [index]);
  });
  const room = isExpanded ? MOST_CANVAS_HEIGHT : FITTED_HEIGHT;
  const perRow = Math.ceil(ranks.length / (room / LEAST_ROW_HEIGHT));
  const rowHeight = Math.min(
    Math.max(Math.floor(room / ranks.length), LEAST_ROW_HEIGHT),
    isExpanded ? 14 : 28,
  );
  const gap = groups.size <= 32 || isExpanded ? 5 : 0;
  const rows: Row[] = [];
  let top = 0;
  for (const [group, members] of groups) {
    for (let first = 0; first < members.length; first += perRow) {
      rows.push({
        members: members.slice(first, first + perRow),
        top,
        group: first === 0 ? group : undefined,
      });
      top += rowHeight;
    }
    top += gap;
  }
  return { rows, rowHeight, height: top - gap };
}

export function worstOf(
  map: HeatMap,
  row: Row,
  column: number,
): { index: number; percent: number | null } {
  let worst = { index: row.members[0] ?? 0, percent: null as number | null };
  for (const index of row.members) {
    const percent = map.percent[index]?.[column] ?? null;
    if (percent !== null && (worst.percent === null || percent > worst.percent))
      worst = { index, percent };
  }
  return worst;
}

/** Neutral within the noise of a healthy job, and saturated at twice the peers' time. */
export function palette(): (percent: number) => string {
  const channels = (name: string) =>
    [1, 3, 5].map((at) => Number.parseInt(colour(name).slice(at, at + 2), 16));
  const [even, cool, warm, hot] = ["heat-even", "heat-cool", "heat-warm", "heat-hot"].map(channels);
  const mix = (from: number[] = [], to: number[] = [], share = 0) =>
    `rgb(${from.map((channel, index) => Math.round(channel + ((to[index] ?? 0) - channel) * share))})`;
  const colours = Array.from({ length: 201 }, (_, index) => {
    const strength = (Math.max(Math.abs(index - 100) - 2, 0) / 98) ** 0.7;
    if (index < 100) return mix(even, cool, strength);
    return strength < 0.5 ? mix(even, warm, 2 * strength) : mix(warm, hot, 2 * strength - 1);
  });
  return (percent) => colours[Math.min(Math.max(percent, -100), 100) + 100] ?? "";
}
