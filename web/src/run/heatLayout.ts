// Where a heat map's rows are, and what colour a value has.
import { Dimension } from "../data/schema";
import type { HeatMap, HeatRank } from "../data/types";
import { exact, naturally } from "../ui/format";
import { colour } from "../ui/theme";

/** "rank", "stage", "host", or "@" and the name of a coordinate. */
export type Grouping = string;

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

export const hostAt = (rank: HeatRank, step: number) =>
  rank.earlier_hosts.find(([lastStep]) => step <= lastStep)?.[1] ?? rank.host;

function groupName(rank: HeatRank, grouping: Grouping, lastStep: number): string {
  if (grouping === "rank") return "";
  if (grouping === "host") return hostAt(rank, lastStep);
  if (grouping === "stage") return rank.stage && `stage ${rank.stage}`;
  return `${grouping.slice(1)} ${exact(rank.coordinates[grouping.slice(1)] ?? "–")}`;
}

/** The groupings that would tell these ranks apart, with their labels. */
export function groupingsOf({ ranks, columns }: HeatMap): Record<Grouping, string> {
  const coordinates = new Set(ranks.flatMap((rank) => Object.keys(rank.coordinates)));
  coordinates.delete(Dimension.PIPELINE);
  const all = ["stage", ...[...coordinates].sort().map((name) => `@${name}`), "host"];
  const lastStep = columns.at(-1)?.[1] ?? 0;
  const telling = all.filter(
    (grouping) => new Set(ranks.map((rank) => groupName(rank, grouping, lastStep))).size > 1,
  );
  return Object.fromEntries(
    ["rank", ...telling].map((grouping) => [grouping, `By ${grouping.replace("@", "")}`]),
  );
}

/** Long names lose what they all begin and end with, since that tells none from another. */
function shortener(names: string[]): (name: string) => string {
  const LONGEST = 16;
  const partsOf = (name: string) => name.split(/(?<=[-_.])|(?=[.])/);
  const uses = new Map<string, number>();
  for (const name of names)
    for (const part of new Set(partsOf(name))) uses.set(part, (uses.get(part) ?? 0) + 1);
  const isCommon = (part: string) => (uses.get(part) ?? 0) > Math.max(names.length / 2, 1);
  const shorten = (name: string) => {
    const parts = partsOf(name);
    const first = parts.findIndex((part) => !isCommon(part));
    const end = parts.findLastIndex((part) => !isCommon(part)) + 1;
    if (name.length <= LONGEST || first < 0) return name;
    return `${first ? "…" : ""}${parts.slice(first, end).join("")}${end < parts.length ? "…" : ""}`;
  };
  return new Set(names.map(shorten)).size === names.length ? shorten : (name) => name;
}

export function layOut(
  { ranks, columns }: HeatMap,
  grouping: Grouping,
  isExpanded: boolean,
): Layout {
  const found = new Map<string, number[]>();
  ranks.forEach((rank, index) => {
    const name = groupName(rank, grouping, columns.at(-1)?.[1] ?? 0);
    found.get(name)?.push(index) ?? found.set(name, [index]);
  });
  const shorten = shortener([...found.keys()]);
  const groups = new Map(
    [...found].sort(([a], [b]) => (grouping === "host" ? 0 : naturally(a, b))),
  );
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
        group: first === 0 ? shorten(group) : undefined,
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
