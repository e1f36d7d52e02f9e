import { useMemo } from "preact/hooks";
import type { Table } from "../data/types";
import { exact } from "../ui/format";
import { Bars, Card } from "../ui/parts";
import { seriesColour } from "../ui/theme";
import { Plot } from "./Plot";

const MOST_LINES = 8;
const MOST_BARS = 30;

/** A line for each column of numbers after the first, and for each combination of the texts. */
function linesOf({ columns, rows }: Table, numbers: number[], texts: number[]) {
  const lines = new Map<string, Map<number, number>>();
  for (const row of rows) {
    for (const column of numbers.slice(1)) {
      const name = [...texts.map((text) => exact(row[text])), columns[column]].join(" · ");
      const [x, y] = [row[0], row[column]];
      if (typeof x !== "number" || typeof y !== "number") continue;
      if (!lines.has(name) && lines.size < MOST_LINES) lines.set(name, new Map());
      lines.get(name)?.set(x, y);
    }
  }
  return [...lines].map(([name, points], index) => {
    const x = [...points.keys()].sort((a, b) => a - b);
    return { name, colour: seriesColour(index), x, y: x.map((place) => points.get(place) ?? null) };
  });
}

/** Lines if the first column is numbers, and otherwise bars. */
export function ResultChart({ table }: { table: Table }) {
  const { numbers, texts, lines } = useMemo(() => {
    const all = table.columns.map((_, column) => column);
    const numbers = all.filter((column) =>
      table.rows.some((row) => typeof row[column] === "number"),
    );
    const texts = all.filter(
      (column) => !numbers.includes(column) && table.rows.some((row) => row[column] !== null),
    );
    return { numbers, texts, lines: numbers[0] === 0 ? linesOf(table, numbers, texts) : [] };
  }, [table]);
  const [first] = numbers;
  if (lines.length > 0 && table.rows.length > 1) {
    return (
      <Card title={`By ${table.columns[0]}`}>
        <Plot label="Chart of the result" curves={lines} axis="any" height={280} />
        <p class="readout">
          {lines.map(({ name, colour }) => (
            <span key={name}>
              <i class="swatch" style={{ background: `var(--${colour})` }} />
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
