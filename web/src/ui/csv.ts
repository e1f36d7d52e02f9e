import type { Cell, Table } from "../data/types";
import { download } from "./download";

/** A spreadsheet would run text that begins like a formula, so that gets an apostrophe. */
function field(cell: Cell): string {
  if (typeof cell !== "string") return String(cell ?? "");
  const text = /^(\s*[=+\-@]|[\t\r])/.test(cell) && cell !== "-Infinity" ? `'${cell}` : cell;
  return /[",;\t\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

export function downloadCsv({ columns, rows }: Table, name: string) {
  // Readers skip an empty line, so a lone null is written as an empty field in quotes.
  const lines = [columns, ...rows].map((row) => `${row.map(field).join(",") || '""'}\r\n`);
  download(lines, "text/csv", name);
}
