import { useMemo } from "preact/hooks";
import type { Table } from "../data/types";
import { exact } from "../ui/format";
import { Bars, Card, Swatch } from "../ui/parts";
import { seriesColour } from "../ui/theme";
import { Plot } from "./Plot";

const MOST_LINES = 8;
const MOST_BARS = 30;

/** A line for each column of numbers after the first, and for each combination of the texts. */
function linesOf({ columns, rows }: Table, numbers: number[], texts: number[]) {
  const lines = new Map<string, Map<number, number[]>>();
  for (const row of rows) {
    for (const column of numbers.slice(1)) {
      const name = [...texts.map((text) => exact(row[text])), columns[column]].join(" · ");
      const [x, y] = [row[0], row[column]];
      if (typeof x !== "number" || typeof y !== "number") continue;
      const points = lines.get(name) ?? new Map<number, number[]>();
      lines.set(name, points);
      points.get(x)?.push(y) ?? points.set(x, [y]);
    }
  }
  return [...lines].map(([name, points], index) => {
    const x = [...points.keys()].sort((a, b) => a - b);
    const each = (combine: (a: number, b: number) => number) =>
      x.map((place) => points.get(place)?.reduce(combine) ?? 0);
    const y = each((a, b) => a + b).map((sum, at) => sum / (points.get(x[at] ?? 0)?.length ?? 1));
    return {
      name,
      colour: seriesColour(index),
      x,
      y,
      band: { min: each((a, b) => Math.min(a, b)), max: each((a, b) => Math.max(a, b)) },
    };
  });
}

/** Lines if the first column is numbers, and otherwise bars. */
export function ResultChart({ table }: { table: Table }) {
  const { numbers, texts, lines, count } = useMemo(() => {
    const all = table.columns.map((_, column) => column);
    const numbers = all.filter((column) =>
      table.rows.some((row) => typeof row[column] === "number"),
    );
    const texts = all.filter(
      (column) => !numbers.includes(column) && table.rows.some((row) => row[column] !== null),
    );
    const lines = numbers[0] === 0 ? linesOf(table, numbers, texts) : [];
    return { numbers, texts, lines: lines.slice(0, MOST_LINES), count: lines.length };
  }, [table]);
  const [first] = numbers;
  if (lines.length > 0 && table.rows.length > 1) {
    return (
      <Card
        title={`By ${table.columns[0]}`}
        hint={`${count > MOST_LINES ? `The first ${MOST_LINES} of ${count} lines. ` : ""}Rows that share a place make a band around their mean.`}
      >
        <Plot label="Chart of the result" curves={lines} axis="any" height={280} />
        <p class="readout">
          {lines.map(({ name, colour }) => (
            <span key={name}>
              <Swatch colour={colour} />
              {name}
            </span>
          ))}
        </p>
      </Card>
    );
  }
  if (!first || table.rows.length < 2) return null;
  const bars = table.rows.slice(0, MOST_BARS).flatMap((row) => {
    const value = row[first];
    const label = texts
      .filter((text) => text < first)
      .map((text) => exact(row[text] ?? "–"))
      .join(" · ");
    return typeof value === "number" ? { label, value } : [];
  });
  return (
    <Card
      title={table.columns[first] ?? ""}
      hint={table.rows.length > MOST_BARS ? `The first ${MOST_BARS} rows.` : undefined}
    >
      <Bars bars={bars} />
    </Card>
  );
}
