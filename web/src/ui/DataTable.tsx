import { useState } from "preact/hooks";
import { counted, exact } from "./format";
import { Scrolls } from "./parts";

const PAGE_ROWS = 200;

export function DataTable({ columns, rows }: { columns: string[]; rows: unknown[][] }) {
  const [shown, setShown] = useState(PAGE_ROWS);
  const visible = rows.slice(0, shown);
  const classOf = (cell: unknown) =>
    ["number", "bigint"].includes(typeof cell) ? "number" : "text";
  const classes = columns.map((_, column) =>
    visible.some((row) => row[column] !== null && classOf(row[column]) === "text")
      ? "text"
      : "number",
  );
  return (
    <Scrolls label="Table">
      <table>
        <thead>
          <tr>
            {columns.map((name, column) => (
              <th key={column} class={classes[column]}>
                {name || <span class="unseen">Unnamed</span>}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {visible.map((row, index) => (
            <tr key={index}>
              {row.map((cell, column) => (
                <td key={column} class={classes[column]}>
                  {cell === null ? <span class="muted">–</span> : exact(cell)}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
      {rows.length > shown && (
        <button type="button" class="more" onClick={() => setShown(shown + 5 * PAGE_ROWS)}>
          Show more of {counted(rows.length, "row")}
        </button>
      )}
    </Scrolls>
  );
}
