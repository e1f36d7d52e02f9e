import { useState } from "preact/hooks";
import { counted, exact } from "./format";

const PAGE_ROWS = 200;

export function DataTable({ columns, rows }: { columns: string[]; rows: unknown[][] }) {
  const [shown, setShown] = useState(PAGE_ROWS);
  const visible = rows.slice(0, shown);
  const classes = columns.map((_, column) =>
    visible.some((row) => ["number", "bigint"].includes(typeof row[column])) ? "number" : "text",
  );
  return (
    <div class="scrolls">
      <table>
        <thead>
          <tr>
            {columns.map((name, column) => (
              <th key={column} class={classes[column]}>
                {name}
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
    </div>
  );
}
