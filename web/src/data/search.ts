/** A term of the runs list's search. */
export function condition(field: string, value: string): string {
  const quote = /^[\w.-]+$/.test(value) ? "" : value.includes('"') ? "'" : '"';
  return `${field}=${quote}${value}${quote}`;
}
