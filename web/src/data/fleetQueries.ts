import manual from "../../../docs/fleet-queries.md?raw";

/** The manual's queries, which the tests run, by their headings. */
export const FLEET_QUERIES = [...manual.matchAll(/^## (.+)\n\n```sql\n([^`]+)```/gm)].map(
  ([, title = "", query = ""]) => ({ title, query: query.trim() }),
);

export function fleetQuery(word: string): string {
  return FLEET_QUERIES.find(({ title }) => title.includes(word))?.query ?? "";
}
