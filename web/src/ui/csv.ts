import type { Cell, Table } from "../data/types";

/** A spreadsheet would run text that begins like a formula, so that gets an apostrophe. */
function field(cell: Cell): string {
  if (typeof cell !== "string") return String(cell ?? "");
  const text = /^(\s*[=+\-@]|[\t\r])/.test(cell) && cell !== "-Infinity" ? `'${cell}` : cell;
  return /[",;\t\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

export function downloadCsv({ columns, rows }: Table, name: string) {
  const lines = [columns, ...rows].map((row) => `${row.map(field).join(",")}\r\n`);
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob(lines, { type: "text/csv" }));
  link.download = name;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}
